"""Picks the model for a stream. Each is imported only when it is needed, since kernels are slow to load."""

from scd.layout import Layout
from scd.models.base import Model
from scd.settings import Settings


def model_for(layout: Layout, settings: Settings) -> Model:
    if settings.method == "slwe":
        from scd.models.slwe import SlweModel

        return SlweModel(layout, settings)
    if layout.kind == "continuous" and not layout.is_transitions:
        from scd.models.series import SeriesModel

        return SeriesModel(layout, settings)
    if layout.kind == "continuous" and layout.is_transitions:
        from scd.models.dynamics import DynamicsModel

        return DynamicsModel(layout, settings)
    if layout.columns == ("actions",) and settings.learner is not False:
        from scd.models.actions import ActionsModel
        from scd.models.routes import RoutesModel

        return (RoutesModel if settings.learner else ActionsModel)(layout, settings)
    from scd.models.table import SequenceModel, TransitionModel

    return (TransitionModel if layout.is_transitions else SequenceModel)(layout, settings)
