"""Stored runs: the only link between a worker and whoever watches it. Nothing here imports torch."""

from fuzzlens.runs.catalogue import create_run, list_runs, open_store
from fuzzlens.runs.findings import Findings, Selection
from fuzzlens.runs.store import RunStore

__all__ = ["Findings", "RunStore", "Selection", "create_run", "list_runs", "open_store"]
