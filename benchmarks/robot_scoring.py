"""Marks the context that a detector holds at each step, as an agent that followed it would have found it."""

from dataclasses import dataclass

import numpy as np

from benchmarks.discrete_scoring import Marks


@dataclass
class OnlineMarks(Marks):
    wrong_steps: int = 0

    def add_switches(self, stream, switches):
        """Each switch holds from the step after its `at`, and no later word mends the steps before.

        A detector's context stands for the true one that it shares most steps with. Several may stand for the same.
        """
        held = np.zeros(len(stream), int)
        for switch in switches:
            held[switch.at + 1 :] = switch.context
        _, letters = np.unique(list(stream.plan), return_inverse=True)
        truth = np.repeat(letters, np.diff([*stream.starts, len(stream)]))
        self.wrong_steps += len(stream) - sum(np.bincount(truth[held == context]).max() for context in np.unique(held))

    @property
    def wrong_share(self):
        return self.wrong_steps / self.steps
