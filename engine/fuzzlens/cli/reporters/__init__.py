"""How the command line summarises, prints and exports each kind of run. `runs.kinds` names a reporter for each."""

from fuzzlens.cli.reporters.base import Position, Reporter, junit_writer, reporter_for

__all__ = ["Position", "Reporter", "junit_writer", "reporter_for"]
