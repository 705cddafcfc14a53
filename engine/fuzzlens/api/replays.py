"""Replaying old findings in Python."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fuzzlens.api import notebook
from fuzzlens.api.arguments import split_inputs, with_plain_paths
from fuzzlens.api.run import Run
from fuzzlens.errors import SettingsError
from fuzzlens.export import junit, saving
from fuzzlens.records import Fact
from fuzzlens.settings.replay import ReplaySettings
from fuzzlens.suites.freezing import open_suite
from fuzzlens.suites.results import CASE_COLUMNS, CAVEAT, Results

_WEAKNESS_COLUMNS = ("needs", "label", "mistaken_for", "cases", "fixed", "failing", "failing_ids")
_SHOWN_COLUMNS = _WEAKNESS_COLUMNS[:-1]
_SHOWN_WEAKNESSES = 12


class Replay:
    """What a model makes of a suite.

    Attributes:
        cases: how many cases were replayed.
        fixed: those for which the model gives the label.
        failing: the others.
    """

    def __init__(self, results: Results) -> None:
        self._results = results
        self.cases = len(results.outcomes)
        self.fixed = results.fixed
        self.failing = results.failing

    def __repr__(self) -> str:
        return f"<Replay of {self._results.suite.name}: {self.fixed:,} fixed, {self.failing:,} failing>"

    def _repr_html_(self) -> str:
        rows = [
            [notebook.TableCell(str(row[column])) for column in _SHOWN_COLUMNS]
            for row in self._results.weakness_rows()[:_SHOWN_WEAKNESSES]
        ]
        title = f"Replay of {self._results.suite.name}"
        return notebook.View(title, self.sentences, self.warnings, header=_SHOWN_COLUMNS, rows=rows).html()

    @property
    def summary(self) -> dict[str, Any]:
        """The object that `fuzzlens replay --json` prints."""
        return self._results.summary()

    @property
    def sentences(self) -> list[str]:
        """The result in words. The last sentence says why it does not show that a model is safer."""
        return [self._results.headline, *self._results.details, CAVEAT]

    @property
    def warnings(self) -> list[str]:
        """What is doubtful about the results, a sentence each."""
        return self._results.warnings

    @property
    def tested(self) -> list[Fact]:
        """The account of what was tested: the suite, the weights, the preprocessing and the classes."""
        return self._results.facts

    @property
    def weaknesses(self) -> pd.DataFrame:
        """A row for each weakness, those with the most failing cases first."""
        return pd.DataFrame(self._results.weakness_rows(), columns=list(_WEAKNESS_COLUMNS))

    @property
    def answers(self) -> pd.DataFrame:
        """A row for each case, with the model's `answer`, whether it is `fixed`, and whether its `seed_is_right`."""
        return pd.DataFrame(self._results.case_rows(), columns=list(CASE_COLUMNS))

    def image(self, case_id: int) -> np.ndarray:
        """A case's picture, uint8 `[H, W, C]`."""
        suite = self._results.suite
        for case in suite.manifest.cases:
            if case.id == case_id:
                return suite.pictures.of_case(case)
        raise SettingsError(f"There is no case {case_id!r} in {suite.name}. The `answers` table lists the ids.")

    def assert_fixed(self, max_failing: int = 0) -> None:
        """Raise `AssertionError` if more than `max_failing` cases still fail, or if there is no case."""
        __tracebackhide__ = True  # pytest then points at the caller's line
        junit.assert_passed(self._results.checks(max_failing))

    def export(self, path: str | os.PathLike[str], max_failing: int = 0) -> None:
        """Write the answers to a `.csv` file, or the checks against `max_failing` to JUnit `.xml`."""
        path = Path(path)
        if path.suffix.lower() == ".xml":
            junit.write(self._results.checks(max_failing), path)
        elif path.suffix.lower() == ".csv":
            with saving(path) as file:
                file.write(self._results.to_csv())
        else:
            raise SettingsError(f"Cannot export a replay to {path.name!r}. End the name with .csv or .xml.")


def replay(suite: str | os.PathLike[str] | Run, model: Any, **settings: Any) -> Replay:
    """Show old findings to any model. They flatter every model but the old one, so compare models with `diff`.

    Args:
        suite: a `.suite` file, or a campaign, or a campaign's id or name.
        model: any model, as `scorecard` takes it.
        **settings: any field of `ReplaySettings`, such as `weights="best.pth"`, `size=160` or `classes=["cat", "dog"]`.
    """
    from fuzzlens.suites import replaying

    opened = open_suite(suite.id if isinstance(suite, Run) else suite)
    if model is None:
        raise SettingsError("No model is given. Give a module, or a name as on the command line.")
    names, objects = split_inputs(model, None, None)
    chosen = ReplaySettings.build(names | with_plain_paths(settings))
    return Replay(replaying.replay(opened, chosen, objects.model))
