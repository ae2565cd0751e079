"""Picks the model for a stream. Each is imported only when it is needed, since kernels are slow to load."""

from scd.models.base import Model
from scd.settings import Settings
from scd.steps.layout import Layout


def model_for(layout: Layout, settings: Settings) -> type[Model]:
    if settings.method == "slwe":
        from scd.models.slwe import SlweModel

        return SlweModel
    if layout.is_series:
        from scd.models.series import SeriesModel

        return SeriesModel
    if layout.kind == "continuous":
        from scd.models.dynamics import DynamicsModel

        return DynamicsModel
    if layout.columns == ("actions",) and settings.learner is not False:
        from scd.models.actions import ActionsModel
        from scd.models.episodes import EpisodesModel

        return EpisodesModel if settings.learner else ActionsModel
    from scd.models.tables import SequenceModel, TransitionModel

    return TransitionModel if layout.is_transitions else SequenceModel
