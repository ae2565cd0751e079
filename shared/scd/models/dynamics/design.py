"""How a world is modelled, by the number of its inputs.

With few, a context's steps cover its states densely: errors can be corrected by those of their neighbours, and what
is left can be taken at face value. With many, every step is far from all others, and errors are heard with reserve.
"""

from typing import NamedTuple

from scd.saving.snapshot import kept

FEW_INPUTS = 12
HIDDEN = 64


@kept
class Design(NamedTuple):
    is_dense: bool
    """Whether the network also sees the products of its inputs, and has an error map and rivals."""
    rate: float
    ridge: float
    """How far the head stays with what gradient steps gave it."""
    widening: float
    """Of the scale of an output whose errors are all the network's own."""
    misfit_tempering: float
    jolt_tempering: float
    outlier_worth: float
    """The share of an outlier's surprise that counts."""
    jolt: float
    """Scales, beyond which an error is bet on as an outlier."""
    jolt_toll: float
    followers: float


def design_for(inputs: int) -> Design:
    import os
    found = list(Design(True, 0.03, 60.0, 0.0, 2.0, 1.0, 0.7, 4.0, 0.0, 0.0) if inputs <= FEW_INPUTS else Design(False, 0.014, 15.0, 8.0, 4.0, 1.7, 0.35, 10.0, 0.15, 10.0))
    for p in os.environ.get("DD", "").split():
        found[int(p.split("=")[0])] = float(p.split("=")[1])
    return Design(*found)
