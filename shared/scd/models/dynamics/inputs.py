"""What a fit sees of a step: its state and action in their own units, less mere clocks; marks; and products."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scd.arrays import Floats, Integers, Singles, unsigned
from scd.jit import direct, lean
from scd.models.dynamics.regions import MOST_BOXES, within
from scd.saving.snapshot import kept

FEW_CHOICES, MOST_CHOICES = 8, 64
"""So many values of a single action each have an input of their own: the second if they are whole numbers or text."""
PRODUCT_GAIN, MOST_FACTORS = 0.4, 8
USUAL_REACH = 8.0  # spreads

_POLYNOMIAL_REACH = 40.0
_KIN_STEPS = 1000  # what the centres and spreads of the context before are worth
_BLOCKS, _LEAST_BLOCK = 12, 40
_LEAP = 30.0  # spreads
_RISING = 0.98  # the share of steps on which a clock goes forward
_EXPLAINED = 0.15  # of an output's errors


@kept
class Units(NamedTuple):
    centres: Floats
    spreads: Floats

    @classmethod
    def of(cls, values: Floats, before: "Units | None") -> "Units":
        ordered = np.sort(values[:: len(values) // 1024 + 1], axis=0)
        wild = len(ordered) // 200
        tame = ordered.clip(ordered[wild], ordered[-1 - wild])
        centres, spreads = tame.mean(axis=0), tame.std(axis=0)
        spreads = np.where(spreads > 1e-13 * np.abs(centres), spreads, ordered.std(axis=0))
        if before is not None:
            share = _KIN_STEPS / (len(values) + _KIN_STEPS)
            centres += share * (before.centres - centres)
            spreads += share * (before.spreads - spreads)
        return cls(centres, np.maximum(spreads, np.maximum(1e-12 * np.abs(centres), 1e-140)))

    def following(self, values: Floats) -> "Units":
        """A network can follow a shift of some spreads, but not that of a constant to another."""
        centres = np.median(values[-_KIN_STEPS:], axis=0)
        has_leapt = np.abs(centres - self.centres) > _LEAP * self.spreads
        return self._replace(centres=np.where(has_leapt, centres, self.centres))

    def suit(self, values: Floats) -> bool:
        """Not if what was constant, or nearly, now varies."""
        return bool((Units.of(values, None).spreads - 1e-11 * np.abs(values[0]) <= _LEAP * self.spreads).all())

    def applied(self, values: Floats, reach: float = USUAL_REACH) -> Singles:
        return ((values - self.centres) / self.spreads).clip(-reach, reach).astype(np.float32)


def table_of(terms: Iterable[tuple[int, ...]]) -> Integers:
    return np.array([term + (-1,) * (MOST_FACTORS - len(term)) for term in terms], int).reshape(-1, MOST_FACTORS)


@lean
def _multiply(values: Floats, terms: Integers) -> None:
    """Fill in a row for each term, and last a row of ones, after the rows of the factors."""
    values[-1] = 1
    for number, term in enumerate(terms):
        row = values[len(values) - 1 - len(terms) + number]
        row[:] = PRODUCT_GAIN
        for factor in term:
            for step in range(unsigned(len(row) * (factor >= 0))):
                row[step] *= values[factor, step]


def features_of(factors: Singles, terms: Integers) -> Floats:
    """A row for each factor, for each of their products, and for a constant 1."""
    values = np.empty((factors.shape[1] + len(terms) + 1, len(factors)))
    values[: factors.shape[1]] = factors.T
    direct(_multiply)(values, terms)
    return values


@kept
class Inputs(NamedTuple):
    units: Units
    heeded: Singles
    """0 for one that is left out: a clock, or one that wanders off with nothing found to depend on it."""
    needed: NDArray[np.bool_]
    choices: Floats
    """The values of a single action, if it has few."""
    slots: int
    """For those."""
    reach: float
    """Spreads from its centre, beyond which an input is held."""
    boxes: Floats
    """Of states in which the world is otherwise than just outside. Each has a mark, as a choice has."""
    terms: Integers
    """Products of inputs and marks: a row of factors for each, filled up with -1."""

    @classmethod
    def untried(cls, values: Floats, states: int) -> "Inputs":
        none, actions = np.zeros(values.shape[1], bool), np.unique(values[:, -1])
        are_many = len(actions) > FEW_CHOICES * 3 // 4 and (actions == actions.round()).all()
        slots = (MOST_CHOICES if are_many else FEW_CHOICES) * (values.shape[1] == states + 1)
        units, no_boxes = Units.of(values, None), np.zeros((0, 2, states))
        return cls(units, np.float32(1) - none, none, np.zeros(0), slots, _POLYNOMIAL_REACH, no_boxes, table_of([]))

    def updated(self, values: Floats, moves: Floats, is_dense: bool) -> "Inputs":
        """For a context's states and actions, and its changes of state.

        Among many inputs, one that wanders does little harm. And it may be the one that says a robot has fallen over.
        """
        units, drifts, is_clock = Units.of(values, self.units), self.heeded == 0, np.zeros(moves.shape[1], bool)
        if len(values) >= _BLOCKS * _LEAST_BLOCK:
            blocks = units.applied(values[len(values) % _BLOCKS :]).reshape(_BLOCKS, -1, values.shape[1])
            drifts = blocks.mean(axis=1).var(axis=0) > 2 * blocks.var(axis=1).mean(axis=0)
            is_clock = (moves > 0).mean(axis=0) >= _RISING
        heeded = self.needed | ~(drifts & is_dense)
        heeded[: moves.shape[1]] &= ~is_clock
        choices = [*dict.fromkeys([*self.choices, *np.unique(values[:, -1])[: self.slots + 1]])]
        return self._replace(
            units=units,
            heeded=heeded.astype(np.float32),
            choices=np.array(choices if len(choices) <= self.slots else [], float),
        )

    def suit(self, values: Floats) -> bool:
        return self.units.suit(values) and (not len(self.choices) or bool(np.isin(values[:, -1], self.choices).all()))

    def explaining(self, values: Floats, errors: Singles) -> "Inputs":
        """An input that was left out is needed if it goes with some output's errors."""
        if self.heeded.all() or len(values) < _BLOCKS * _LEAST_BLOCK:
            return self
        left_out = self.units.applied(values) * (1 - self.heeded)
        left_out -= left_out.mean(axis=0)
        sizes = np.outer((left_out**2).sum(axis=0), np.maximum((errors**2).sum(axis=0), len(errors) / 2))
        return self._replace(needed=self.needed | ((left_out.T @ errors) ** 2 > _EXPLAINED * sizes).any(axis=1))

    def plain(self, values: Floats) -> Singles:
        return self.units.applied(values, self.reach) * self.heeded

    def factors(self, values: Floats) -> Singles:
        """The plain inputs, and a mark for each choice and box."""
        chosen = np.zeros((len(values), self.slots), np.float32)
        chosen[:, : len(self.choices)] = values[:, -1:] == self.choices
        inside = np.zeros((len(values), MOST_BOXES), np.float32)
        for mark, box in zip(inside.T, self.boxes, strict=False):
            mark[:] = within([box], values)
        return np.hstack([self.plain(values), chosen, inside])

    def features(self, values: Floats) -> Floats:
        """All that a fit sees, with a row for each step."""
        return features_of(self.factors(values), self.terms).T
