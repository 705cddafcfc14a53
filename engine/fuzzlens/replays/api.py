"""Replaying old findings in Python."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack

import numpy as np

from fuzzlens.campaign.api import Run
from fuzzlens.campaign.freezing import freeze
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.errors import RunError, SettingsError
from fuzzlens.loading.keywords import ModelKeywords, Names, PathLike
from fuzzlens.loading.objects import ModelLike, split_inputs
from fuzzlens.records import Fact
from fuzzlens.replays.results import CASE_COLUMNS, CAVEAT, ReplayResults
from fuzzlens.replays.settings import ReplaySettings
from fuzzlens.replays.view import replay_view
from fuzzlens.runs.api import data_frame
from fuzzlens.runs.catalogue import open_store
from fuzzlens.runs.saving import expand_home, saving, write_junit
from fuzzlens.suites.file import ENDING, Suite, read_suite
from fuzzlens.views import junit
from fuzzlens.views.html import for_notebook

if TYPE_CHECKING:
    import pandas as pd


_WEAKNESS_COLUMNS = ("needs", "label", "mistaken_for", "cases", "fixed", "failing", "failing_ids")


class Replay:
    """What a model makes of a suite.

    Attributes:
        cases: how many cases were replayed.
        fixed: those for which the model gives the label, and not just by blurring an attack's noise.
        failing: the others.
    """

    def __init__(self, results: ReplayResults) -> None:
        self._results = results
        self.cases = len(results.outcomes)
        self.fixed = results.fixed
        self.failing = results.failing

    def __repr__(self) -> str:
        return f"<Replay of {self._results.suite.name}: {self.fixed:,} fixed, {self.failing:,} failing>"

    def _repr_html_(self) -> str:
        return for_notebook(replay_view(self._results))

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
    def weaknesses(self) -> "pd.DataFrame":
        """A row for each weakness, those with the most failing cases first."""
        return data_frame(self._results.weakness_rows(), _WEAKNESS_COLUMNS)

    @property
    def answers(self) -> "pd.DataFrame":
        """A row for each case, with the model's `answer`, whether it is `fixed`, and whether its `seed_is_right`."""
        return data_frame(self._results.case_rows(), CASE_COLUMNS)

    def image(self, case_id: int) -> np.ndarray:
        """A case's picture, uint8 `[H, W, C]`."""
        suite = self._results.suite
        for case in suite.manifest.cases:
            if case.id == case_id:
                return suite.pictures.of_case(case)
        raise SettingsError(f"There is no case {case_id!r} in {suite.name}. The `answers` table lists the ids.")

    def assert_fixed(self, max_failing: int = 0) -> None:
        """Raise `AssertionError` if more than `max_failing` cases still fail, or if no more could."""
        __tracebackhide__ = True  # pytest then points at the caller's line
        junit.assert_passed(self._results.checks(max_failing))

    def export(self, path: str | os.PathLike[str], max_failing: int = 0) -> None:
        """Write the answers to a `.csv` file, or the checks against `max_failing` to JUnit `.xml`."""
        path = Path(path)
        if path.suffix.lower() == ".xml":
            write_junit(self._results.checks(max_failing), path)
        elif path.suffix.lower() == ".csv":
            with saving(path) as file:
                file.write(self._results.to_csv())
        else:
            raise SettingsError(f"Cannot export a replay to {path.name!r}. End the name with .csv or .xml.")


class ReplayKeywords(ModelKeywords, total=False):
    mapping: Names | Mapping[str, str | int]
    batch_size: int
    device: Literal["auto", "cpu", "cuda", "mps"]
    precision: Literal["auto", "float32", "bfloat16", "float16"]


def replay(suite: PathLike | Run, model: ModelLike, **options: Unpack[ReplayKeywords]) -> Replay:
    """Show old findings to any model. They flatter every model but the old one, so compare models with `diff`.

    Args:
        suite: a `.suite` file, or a campaign, or a campaign's id or name.
        **options: as `fuzzlens replay --help` describes them.

    Example:
        >>> import fuzzlens
        >>> run = fuzzlens.fuzz("lenet1", "mnist:test", inputs=1000)
        >>> fuzzlens.replay(run, "lenet1").fixed
        0
    """
    from fuzzlens.replays.job import replay_suite

    opened = open_suite(suite.id if isinstance(suite, Run) else suite)
    if model is None:
        raise SettingsError("No model is given. Give a module, or a name as on the command line.")
    given, objects = split_inputs(model=model, **options)
    return Replay(replay_suite(opened, ReplaySettings.build(given), objects.model))


def open_suite(source: str | os.PathLike[str]) -> Suite:
    """The suite in a file, or that of a campaign, given by its id or its name, the end of its id, or `latest`."""
    path = expand_home(Path(source))
    text = os.fspath(source)
    if isinstance(source, os.PathLike) or text.lower().endswith(ENDING) or os.path.isfile(path):  # noqa: PTH113
        return read_suite(path)
    try:
        return freeze(open_store(text, CampaignStore))
    except RunError as error:
        raise RunError(f"{error} Or give a {ENDING} file.") from None
