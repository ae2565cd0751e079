"""Does ahead of time what would otherwise slow a stream's first request."""

from scd.jit import lean


@lean
def start_numba() -> None:
    """The first call of any kernel loads numba's compiler, which takes longer than loading all of ours."""
