"""The one step log, the sums of a model's signals, and their calibration by each context's own record."""
