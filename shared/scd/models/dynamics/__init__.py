"""Continuous transitions: a context is a regression of the world's response on state and action."""

from scd.models.dynamics.model import DynamicsModel

__all__ = ["DynamicsModel"]
