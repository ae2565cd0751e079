"""Stable-Baselines3 callbacks. They need the `sb3` extra."""

from scd_client.sb3.closed_loop import ContextMemoryCallback
from scd_client.sb3.detection import DetectChangesCallback

__all__ = ["ContextMemoryCallback", "DetectChangesCallback"]
