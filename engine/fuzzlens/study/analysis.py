"""A study's results, finished or not, as estimates and corrected comparisons. Nothing here imports torch."""

import gzip
import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from itertools import combinations
from typing import Literal

import numpy as np

from fuzzlens.records import CellResult
from fuzzlens.runs import StudyStore
from fuzzlens.settings.files import STUDIES
from fuzzlens.settings.strategies import AttackSettings
from fuzzlens.settings.study import Arm, StudySettings
from fuzzlens.study import statistics
from fuzzlens.study.measures import Measure
from fuzzlens.study.statistics import Estimate

EXAMPLE = STUDIES / "example.json.gz"
LEVEL = 0.05
Family = Literal["baseline", "criteria", "attack"]


@dataclass(frozen=True)
class Study:
    settings: StudySettings
    results: list[CellResult]

    @classmethod
    def of(cls, store: StudyStore) -> "Study":
        return cls(store.settings, store.results())

    def to_bytes(self) -> bytes:
        results = [asdict(result) for result in sorted(self.results, key=lambda result: result.cell)]
        plain = {"settings": self.settings.plain(), "results": results}
        return gzip.compress(json.dumps(plain, separators=(",", ":")).encode(), mtime=0)

    @cached_property
    def _table(self) -> dict[tuple[Arm, str], dict[int, CellResult]]:
        cells, table = self.settings.cells, {}  # type: ignore[var-annotated]
        for result in self.results:
            repeat, arm, model = cells[result.cell]
            table.setdefault((arm, model), {})[repeat] = result
        return table

    def repeats(self, arm: Arm, models: Sequence[str]) -> list[list[CellResult]]:
        """A row for each repeat that is finished on all these models, with a result for each."""
        done = [self._table.get((arm, model), {}) for model in models]
        return [[each[repeat] for each in done] for repeat in sorted(done[0]) if all(repeat in each for each in done)]


@cache
def example() -> Study:
    plain = json.loads(gzip.decompress(EXAMPLE.read_bytes()))
    return Study(StudySettings.build(plain["settings"]), [CellResult(**result) for result in plain["results"]])


@dataclass(frozen=True)
class Comparison:
    """`effect` is the chance that a repeat of `arm` does better than one of `other` on the same model (A12).

    `attainable` is whether so few repeats could have passed the corrected test at all.
    """

    family: Family
    arm: Arm
    other: Arm
    effect: float
    p: float
    corrected_p: float
    attainable: bool

    @property
    def outcome(self) -> str:
        if self.corrected_p >= LEVEL:
            return "no clear difference"
        return "better" if self.effect > 0.5 else "worse"


class Analysis:
    """One measure over some of a study's models. Models count as fixed and repeats as random."""

    def __init__(self, study: Study, measure: Measure, models: Sequence[str] = ()) -> None:
        self.study, self.measure, self.models = study, measure, models or study.settings.models
        self.criteria = [criterion.spelling for criterion in study.settings.criteria]
        self._curves: dict[tuple[Arm, str], np.ndarray] = {}

    @property
    def title(self) -> str:
        unchecked = self.measure.key == "confirmed" and not self.study.settings.refereed
        return "Findings, unchecked" if unchecked else self.measure.title

    def _values(self, arm: Arm, criterion: str | None) -> np.ndarray:
        """`[repeats, models, points]`. `criterion` matters only to a measure that is by criterion."""
        key = arm, (criterion or arm.guide or "") if self.measure.by_criterion else ""
        if key not in self._curves:
            rows = self.study.repeats(arm, self.models)
            curves = [[self.measure.curve(result, key[1]) for result in row] for row in rows]
            self._curves[key] = np.array(curves) if rows else np.empty((0, len(self.models), 1))
        return self._curves[key]

    def band(self, arm: Arm, criterion: str | None = None) -> list[Estimate]:
        """Along the budget, each repeat's mean over the models. A repeat with nothing to measure is left out."""
        means = self._values(arm, criterion).mean(1)
        means = means[np.isfinite(means).all(1)]
        return [statistics.estimate(column) for column in means.T] if len(means) else []

    def estimate(self, arm: Arm, criterion: str | None = None) -> Estimate | None:
        band = self.band(arm, criterion)
        return band[-1] if band else None

    def _scores(self, arm: Arm, criterion: str | None) -> np.ndarray:
        """`[models, repeats]`, larger for better. Having nothing to measure is worst."""
        values = self._values(arm, criterion)[..., -1].T * (1 if self.measure.more_is_better else -1)
        return np.where(np.isnan(values), -math.inf, values.round(9))

    def _compare(self, family: Family, pairs: Iterable[tuple[Arm, Arm]]) -> list[Comparison]:
        """Corrected as one family. Pairs without results yet count in it, so that an early look is no more lenient."""
        tested, size = [], 0
        for arm, other in pairs:
            ours, theirs, size = self._scores(arm, arm.guide), self._scores(other, arm.guide), size + 1
            if ours.size and theirs.size:
                tested.append((arm, other, list(zip(ours, theirs, strict=True))))
        raw = [statistics.rank_sum_test(strata) for *_, strata in tested]
        corrected = statistics.holm([*raw, *[1] * (size - len(raw))])
        return [
            Comparison(
                family, arm, other, statistics.superiority(strata), p, q, statistics.least_p(strata) * size < LEVEL
            )
            for (arm, other, strata), p, q in zip(tested, raw, corrected, strict=False)
        ]

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """Each guided arm against its strategy without coverage, against its other criteria, and against PGD."""
        rows = {each: [Arm(each.spelling, name) for name in self.criteria] for each in self.study.settings.guided}
        own = [(arm, Arm(strategy.baseline.spelling)) for strategy, arms in rows.items() for arm in arms]
        rivals = [] if self.measure.by_criterion else [pair for arms in rows.values() for pair in combinations(arms, 2)]
        attacks = [(arm, Arm(AttackSettings.name)) for arm, _ in own]
        return [*self._compare("baseline", own), *self._compare("criteria", rivals), *self._compare("attack", attacks)]

    def against(self, family: Family, arm: Arm) -> Comparison | None:
        return next((each for each in self.comparisons if (each.family, each.arm) == (family, arm)), None)
