"""The features that have a kind of run or a command. Every use of a run imports this, and the core imports none.

A feature's `api.py` defines its kind of run, if it has one, and its `cli.py` its commands.
"""

from importlib import import_module

# A run that is too damaged to tell its kind passes as the first.
FEATURES = [
    "campaign",
    "assessments",
    "audits",
    "scorecards",
    "diffs",
    "replays",
    "repair",
    "health",
    "study",
    "generators",
]


def load(file: str) -> None:
    for feature in FEATURES:
        import_module(f"fuzzlens.{feature}.{file}")


load("api")
