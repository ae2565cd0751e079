"""RL-CD (da Silva, Basso, Bazzan and Engel, 2006) as a source of verdicts. With `Hierarchical` it is HRL-CD."""

import numpy as np

from scd.steps import Batch
from scd_client.agents.sources import Memory, Source, announce
from scd_client.grid.kernels import quality
from scd_client.grid.learners.base import checked_steps


class RLCD(Source):
    """Keeps a model of the world for each context, and follows the one that has predicted best of late.

    It knows new and known contexts, and no partial changes. `memory` is the paper's M and `least_quality` its E_min.
    `omega` weighs rewards against transitions: where all steps pay alike, any weight on them only hides changes.
    """

    def __init__(
        self,
        states: int,
        actions: int,
        *,
        memory: int = 5,
        rho: float = 0.1,
        omega: float = 0.0,
        least_quality: float = -0.1,
        most_models: int = 32,
    ) -> None:
        # The pages of a model that is never made are never touched, and take no memory.
        self._pairs = np.zeros((most_models, states, actions), quality.PAIR)
        self._judge = np.array([(memory, rho, omega, least_quality, np.inf, -np.inf, 0, 1)], quality.JUDGE)
        self.traces = np.zeros(most_models)

    def hear(self, memory: Memory, steps: Batch) -> None:
        columns, row = checked_steps(steps, *self._pairs.shape[1:]), 0
        while row < len(steps):
            row = quality.watch(self._pairs, self.traces, self._judge, *columns, row)
            if (active := int(self._judge["active"][0])) != memory.context:
                announce(memory, active, at=memory.steps - len(steps) + row - 1)
