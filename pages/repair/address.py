"""The address of the Repair page."""

from pages.components.address import Address


class RepairAddress(Address):
    """A stored repair on one of its tabs, or the form for a `new` one that learns from the runs in `source`."""

    tab: str = ""
    new: bool = False
    source: tuple[str, ...] = ()
