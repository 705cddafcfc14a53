"""Stored runs: the only link between a worker and whoever watches it. Nothing here imports torch."""

from fuzzlens.runs.assessments import AssessmentStore
from fuzzlens.runs.campaigns import CampaignStore
from fuzzlens.runs.catalogue import create_run, locate_generator, open_store
from fuzzlens.runs.counts import Counts
from fuzzlens.runs.diffs import DiffStore
from fuzzlens.runs.findings import Findings
from fuzzlens.runs.listing import list_runs
from fuzzlens.runs.scorecards import ScorecardStore
from fuzzlens.runs.selection import Selection
from fuzzlens.runs.store import Store
from fuzzlens.runs.studies import StudyStore
from fuzzlens.runs.trainings import GeneratorStore, RepairStore, TrainingStore

__all__ = [
    "AssessmentStore",
    "CampaignStore",
    "Counts",
    "DiffStore",
    "Findings",
    "GeneratorStore",
    "RepairStore",
    "ScorecardStore",
    "Selection",
    "Store",
    "StudyStore",
    "TrainingStore",
    "create_run",
    "list_runs",
    "locate_generator",
    "open_store",
]
