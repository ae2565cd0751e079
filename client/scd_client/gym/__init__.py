"""Gymnasium wrappers that send every transition to a detector."""

from scd_client.gym.wrappers import DetectChanges, VectorDetectChanges

__all__ = ["DetectChanges", "VectorDetectChanges"]
