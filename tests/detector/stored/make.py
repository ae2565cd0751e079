"""Saves a detector of each model, with the steps that follow, for every later version to load.

python -m tests.detector.stored.make NAME

Run it once for each new saved form, under a new name. Never write an old one again. Release 0.1.0 wrote `format1`,
whole.
"""

import sys
import zipfile
from pathlib import Path

import msgspec
import numpy as np

from scd import Detector
from scd.saving.archive import pack, unpack
from tests.detector.streams import length_of, part, stream_of

FOLDER = Path(__file__).parent
KINDS = ["words", "second order", "routes", "tuples", "noisy rewards", "dynamics", "sensors", "slwe", "learner"]
SAVED_AFTER = 0.6  # of each stream: in its second context, before the first returns


def large_world(contexts, laps):
    """500 states and 4 actions. A lap tries each pair once, and each context leads a fifth of them elsewhere."""
    steps = np.arange(2000 * laps * len(contexts))
    states, actions = np.divmod(steps * 777 % 2000, 4)
    context = np.repeat(contexts, 2000 * laps)
    following = (7 * states + actions + 100 * (states % 5 == context)) % 500
    return {"states": states, "actions": actions, "next_states": following}


def saved(detector):
    """Without the exact state, which is most of the size, and which no later version reads."""
    return pack(unpack(detector.to_bytes())[0], None)


def main(name):
    with zipfile.ZipFile(FOLDER / f"{name}.zip", "x", zipfile.ZIP_LZMA) as archive:
        for kind in KINDS:
            options, columns = stream_of(kind)
            detector, stop = Detector(**options), int(SAVED_AFTER * length_of(columns))
            detector.update_many(**part(columns, 0, stop))
            story = {"events": [event.to_dict() for event in detector.events()], "next": part(columns, stop)}
            archive.writestr(f"{kind}.scd", saved(detector))
            archive.writestr(f"{kind}.json", msgspec.json.encode(story, enc_hook=lambda array: array.tolist()))
        (detector := Detector()).update_many(**large_world([0, 1, 2], laps=8))
        archive.writestr("large.scd", saved(detector))


if __name__ == "__main__":
    main(sys.argv[1])
