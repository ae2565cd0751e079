"""A learner's actions alone, episode by episode (docs/actions-alone.md)."""

from scd.models.episodes.model import EpisodesModel

__all__ = ["EpisodesModel"]
