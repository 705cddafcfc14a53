"""Validated settings. Forms, command-line help and TOML files all derive from these classes."""

from fuzzlens.settings.campaign import Budget, CampaignSettings

__all__ = ["Budget", "CampaignSettings"]
