"""The way in for steps: checked as a batch, conformed to the stream's layout, and encoded as rows of numbers."""

from scd.steps.batch import COLUMNS, DATA, FLAGS, PROBING, TERMINATED, TRUNCATED, VALUES, Batch, flags_of
from scd.steps.columns import NO_TRIAL

__all__ = ["COLUMNS", "DATA", "FLAGS", "NO_TRIAL", "PROBING", "TERMINATED", "TRUNCATED", "VALUES", "Batch", "flags_of"]
