"""How much of this machine the process may use, and who can reach it."""

import ipaddress
from functools import cache


@cache
def usable_cores() -> int:
    """In a container, this is its CPU quota, and not the host's number of cores."""
    from joblib import cpu_count

    return cpu_count()


def is_loopback(address: str | None) -> bool:
    """Whether only this machine can reach a server at the address.

    No address means every interface, and any name but localhost may be another machine's way in.
    """
    if not address:
        return False
    try:
        return ipaddress.ip_address(address.strip("[]")).is_loopback
    except ValueError:
        return address == "localhost"
