"""The flat tabular learners. States and actions are numbered from 0."""

from scd_client.grid.learners.base import TabularLearner
from scd_client.grid.learners.q_learning import QLearning
from scd_client.grid.learners.sweeping import PrioritizedSweeping, Recovery

__all__ = ["PrioritizedSweeping", "QLearning", "Recovery", "TabularLearner"]
