"""`method="slwe"`: a reconstruction of the change score of the SCD design document."""

from scd.models.slwe.model import SlweModel

__all__ = ["SlweModel"]
