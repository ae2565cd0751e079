"""How a world is modelled, by the number of its inputs.

With few, a context's steps cover its states densely: errors can be corrected by those of their neighbours, and what
is left can be taken at face value. With many, every step is far from all others, so they are corrected by a
plane for each place, and heard with reserve.
"""

from typing import NamedTuple

from scd.saving.snapshot import kept

FEW_INPUTS = 12
HIDDEN = 64


@kept
class Design(NamedTuple):
    is_dense: bool
    """Whether a polynomial is tried first, a network also sees products, and there are an error map and rivals."""
    rate: float
    misfit_tempering: float
    jolt_tempering: float
    """How much less an error counts if it is the network's own, and if outliers come in runs."""
    outlier_worth: float
    """The share of an outlier's surprise that counts."""
    jolt: float
    """Scales, beyond which an error is bet on as an outlier."""
    jolt_toll: float
    """The nats that this bet pays on every step."""
    followers: float
    """Outliers that are taken to have followed others, before any was seen."""


DENSE = Design(
    is_dense=True,
    rate=0.03,
    misfit_tempering=2.0,
    jolt_tempering=1.0,
    outlier_worth=0.7,
    jolt=4.0,
    jolt_toll=0.0,
    followers=0.0,
)
SPARSE = Design(
    is_dense=False,
    rate=0.02,
    misfit_tempering=4.0,
    jolt_tempering=1.7,
    outlier_worth=0.35,
    jolt=10.0,
    jolt_toll=0.15,
    followers=10.0,
)


def design_for(inputs: int) -> Design:
    return DENSE if inputs <= FEW_INPUTS else SPARSE
