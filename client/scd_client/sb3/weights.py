"""Copies of all that a model has learnt, apart from its replay buffer."""

from copy import deepcopy
from operator import attrgetter
from typing import Any


class Weights:
    """Networks, optimisers, lone tensors such as SAC's entropy coefficient, and the statistics of `VecNormalize`."""

    def __init__(self, model: Any) -> None:
        _, lone = model._get_torch_save_params()
        normaliser = model.get_vec_normalize_env()
        running = vars(normaliser) if normaliser else {}
        self._parameters = deepcopy(model.get_parameters())
        self._tensors = {name: attrgetter(name)(model).data.clone() for name in lone}
        self._statistics = deepcopy({name: running[name] for name in ("obs_rms", "ret_rms") if name in running})

    def load_into(self, model: Any) -> None:
        # An optimiser adopts the tensors that it is given, and would go on to change them.
        model.set_parameters(deepcopy(self._parameters))
        for name, tensor in self._tensors.items():
            attrgetter(name)(model).data.copy_(tensor)
        for name, statistics in self._statistics.items():
            setattr(model.get_vec_normalize_env(), name, deepcopy(statistics))


class Checkpoints:
    """The weights at some steps of one stay in a context. The gaps double with age, so n additions keep log n."""

    def __init__(self, step: int, first: Weights) -> None:
        self._kept = {0: (step, first)}
        self._added = 0

    def add(self, step: int, weights: Weights) -> None:
        """Takes the place of the last one whose number had the same lowest set bit."""
        self._added += 1
        self._kept[self._added & -self._added] = step, weights

    def before(self, step: int) -> Weights:
        """The latest that has learnt nothing from `step` on, or else the first."""
        clean = (entry for entry in self._kept.values() if entry[0] <= step)
        return max(clean, key=lambda entry: entry[0], default=self._kept[0])[1]
