"""Imported once, by the process that servers are forked from, so that they need not load their kernels."""

from itertools import islice

from benchmarks.faults import FORMS, endless_batches
from scd import Detector

for seed in range(len(FORMS)):
    detector = Detector()
    for columns in islice(endless_batches(seed), 70):
        detector.update_many(**columns)
