"""Marks the context that a detector holds at each step, as an agent that followed it would have found it."""

from dataclasses import dataclass, field

import numpy as np

from benchmarks.discrete_scoring import Marks


@dataclass
class OnlineMarks(Marks):
    wrong_steps: int = 0
    waits: list = field(default_factory=list)
    """From each change until the right context was held. A miss costs its whole segment."""

    def add_switches(self, stream, switches):
        """Each switch holds from the step after its `at`, and no later word mends the steps before.

        A detector's context stands for the true one that it shares most steps with. Several may stand for the same.
        """
        held = np.zeros(len(stream), int)
        for switch in switches:
            held[switch.at + 1 :] = switch.context
        _, letters = np.unique(list(stream.plan), return_inverse=True)
        truth = np.repeat(letters, np.diff([*stream.starts, len(stream)]))
        shared = np.zeros((held.max() + 1, truth.max() + 1), int)
        np.add.at(shared, (held, truth), 1)
        is_right = shared.argmax(axis=1)[held] == truth
        self.wrong_steps += np.count_nonzero(~is_right)
        self.waits += [np.append(segment, True).argmax() for segment in np.split(is_right, stream.starts[1:])[1:]]

    @property
    def wrong_share(self):
        return self.wrong_steps / self.steps
