"""The inspector: one finding in a dialog, to compare with its seed and to review."""

from pages.campaign.inspector.address import open_finding
from pages.campaign.inspector.dialog import show_if_asked

__all__ = ["open_finding", "show_if_asked"]
