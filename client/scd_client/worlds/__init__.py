"""Gymnasium worlds, and the wrapper that changes them on a schedule."""
