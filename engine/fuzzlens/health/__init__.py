"""The health check: whether a model and its data are fit to fuzz, and if not, the likely cause."""

from fuzzlens.health.examination import check_health
from fuzzlens.health.results import Check, Group, Health, Status, View
from fuzzlens.health.sample import SHOWN

__all__ = ["SHOWN", "Check", "Group", "Health", "Status", "View", "check_health"]
