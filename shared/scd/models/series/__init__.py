"""Sensor series: a context is a stretch of its own steps, and a change is a failed test of sameness against it."""

from scd.models.series.model import SeriesModel

__all__ = ["SeriesModel"]
