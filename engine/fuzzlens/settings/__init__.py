"""Validated settings. Forms, command-line help and TOML files all derive from these classes."""

from fuzzlens.settings import condition_tables  # noqa: F401 (importing it registers the conditions)
from fuzzlens.settings.campaign import Budget, CampaignSettings

__all__ = ["Budget", "CampaignSettings"]
