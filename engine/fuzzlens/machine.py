"""How much of this machine the process may use."""

from functools import cache


@cache
def usable_cores() -> int:
    """In a container, this is its CPU quota, and not the host's number of cores."""
    from joblib import cpu_count

    return cpu_count()
