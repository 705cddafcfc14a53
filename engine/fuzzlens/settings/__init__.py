"""Validated settings. Forms, command-line help and TOML files all derive from these classes."""

from fuzzlens.settings import attacks, condition_tables  # noqa: F401 (importing them registers their mutators)
from fuzzlens.settings.campaign import Budget, CampaignSettings

__all__ = ["Budget", "CampaignSettings"]
