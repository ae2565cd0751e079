"""Saved detectors: the exact state, which only the same code reads, and the record, which every release does."""
