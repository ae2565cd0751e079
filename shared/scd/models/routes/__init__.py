"""A learning agent's actions alone: episodes of varying length that follow a route."""

from scd.models.routes.model import RoutesModel

__all__ = ["RoutesModel"]
