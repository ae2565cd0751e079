"""`method="slwe"`: a reconstruction of the change score of SLWE change detection (docs/actions-alone.md)."""

from scd.models.slwe.model import SlweModel

__all__ = ["SlweModel"]
