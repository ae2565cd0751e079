"""The record that the watch's kernels work on."""

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]

KINDS = 16  # further actions are counted with these

TALLY = np.dtype([(name, "f8") for name in ("count", "mean", "variance", "more", "less")])
GAUGE = np.dtype(
    [
        # The episode under way.
        ("place", "i8"),
        ("own", "i8"),  # steps that were not probing
        ("path", "i8"),  # a hash of its actions
        ("surprised", "i8"),
        ("excused", "i8"),  # it began under another context
        # The stream's record of episodes that repeated or contradicted an earlier one.
        ("tests", "i8"),
        ("failures", "i8"),
        ("doubts", "i8"),  # contradictions that may yet prove to be a change
        # The active context.
        ("evidence", "f8"),
        ("risen", "i8"),  # steps since the start of the episode in which the evidence left zero
        ("exchange", "f8"),
        ("exchanged", "i8"),  # steps since an ordinary episode last showed no exchange
        ("tallied", "i8"),
        ("tallies", TALLY, (KINDS,)),
        ("calm", "f8"),
        ("armed", "i8"),
        ("episodes", "i8"),  # since the learner settled
        ("typical", "f8"),
        ("usual", "f8"),  # no episode up to this length is an overrun
        ("spread", "f8"),
        ("long_share", "f8"),  # of episodes too long to be ordinary
        ("level", "f8"),
        ("facts", "i8"),
    ]
)
EPISODE = ["place", "own", "path", "surprised"]
RECORD = ["tests", "failures"]
