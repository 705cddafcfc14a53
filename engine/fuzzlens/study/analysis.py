"""A study's results, finished or not, as estimates and corrected comparisons. Nothing here imports torch.

An *arm* is a strategy with the criterion that guides it, or a baseline with none. A *cell* is one campaign: one repeat
of an arm on one model.
"""

import gzip
import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from itertools import combinations
from typing import Literal

import numpy as np

from fuzzlens.settings.files import STUDIES
from fuzzlens.settings.strategies import AttackSettings
from fuzzlens.stats.ranks import MeanEstimate, Strata, estimate_rows, holm, least_p, rank_sum_test, superiorities
from fuzzlens.study.measures import MEASURES, Measure
from fuzzlens.study.settings import Arm, StudySettings
from fuzzlens.study.store import CellResult, StudyStore

EXAMPLE = STUDIES / "example.json.gz"
LEVEL = 0.05  # a difference is clear if its corrected p-value is below this
_TIE_DIGITS = 9  # values that agree to this many decimals are tied, whatever rounding did to the rest

Family = Literal["baseline", "criteria", "attack"]
"""What a guided arm is compared with: its strategy without coverage, its strategy under other criteria, or PGD."""


@dataclass(frozen=True)
class Study:
    """A study's settings, and the results of the cells that have finished, in any order."""

    settings: StudySettings
    results: list[CellResult]

    @classmethod
    def of(cls, store: StudyStore) -> "Study":
        if not all(strategy.is_known for strategy in store.settings.strategies):
            store.load_plugins()  # the grid depends on each strategy's baseline
        return cls(store.settings, store.results())

    def to_bytes(self) -> bytes:
        """The study as compressed JSON, which is how the example is bundled. Equal studies give equal bytes."""
        results = [asdict(result) for result in sorted(self.results, key=lambda result: result.cell)]
        plain = {"settings": self.settings.plain(), "results": results}
        return gzip.compress(json.dumps(plain, separators=(",", ":")).encode(), mtime=0)

    @property
    def measures(self) -> dict[str, Measure]:
        """The measures that it has, by key, with the one to show first. Cells of format 1 counted no weaknesses."""
        if any(result.weaknesses is None for result in self.results):
            return {key: measure for key, measure in MEASURES.items() if key != "weaknesses"}
        if self.settings.distinct == "mutator":
            return {"weaknesses": MEASURES["weaknesses"], **MEASURES}
        return MEASURES

    @cached_property
    def _by_arm_and_model(self) -> dict[tuple[Arm, str], dict[int, CellResult]]:
        """For each arm and model, the results by repeat."""
        cells = self.settings.cells
        table: dict[tuple[Arm, str], dict[int, CellResult]] = defaultdict(dict)
        for result in self.results:
            cell = cells[result.cell]
            table[cell.arm, cell.model][cell.repeat] = result
        return table

    def repeats(self, arm: Arm, models: Sequence[str]) -> list[list[CellResult]]:
        """A row for each of the arm's repeats that is finished on all these models, with a result for each model."""
        by_model = [self._by_arm_and_model.get((arm, model), {}) for model in models]
        finished_on_all = set(by_model[0]).intersection(*by_model)
        return [[results[repeat] for results in by_model] for repeat in sorted(finished_on_all)]


@cache
def example() -> Study:
    """The bundled study."""
    plain = json.loads(gzip.decompress(EXAMPLE.read_bytes()))
    results = [CellResult(**result) for result in plain["results"]]
    return Study(StudySettings.build(plain["settings"]), results)


@dataclass(frozen=True)
class ArmComparison:
    """The test of one arm against another.

    Attributes:
        effect: the chance that a repeat of `arm` does better than one of `other` on the same model (A12).
        corrected_p: `p` after Holm's correction within the family.
        attainable: whether so few repeats could have passed the corrected test at all.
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
        """How `arm` did against `other`, in words."""
        if self.corrected_p >= LEVEL:
            return "no clear difference"
        return "better" if self.effect > 0.5 else "worse"


class Analysis:
    """One measure over some of a study's models, by default all. Models count as fixed and repeats as random.

    Where a method takes a `criterion`, it matters only to a measure that is by criterion. It defaults to the arm's
    guide.
    """

    def __init__(self, study: Study, measure: Measure, models: Sequence[str] = ()) -> None:
        self.study = study
        self.measure = measure
        self.models = models or study.settings.models
        self.criteria = [criterion.spelling for criterion in study.settings.criteria]
        self._cached_curves: dict[tuple[Arm, str], np.ndarray] = {}
        self._cached_estimates: dict[tuple[Arm, str | None], MeanEstimate | None] = {}

    @property
    def title(self) -> str:
        if self.measure.key == "confirmed" and not self.study.settings.refereed:
            return "Findings, unchecked"
        return self.measure.title

    def band(self, arm: Arm, criterion: str | None = None) -> list[MeanEstimate]:
        """An estimate at each point along the budget, from each repeat's mean over the models.

        A repeat with nothing to measure is left out. With no repeat left, the list is empty.
        """
        means = self._curves(arm, criterion).mean(1)  # [repeats, points]
        means = means[np.isfinite(means).all(1)]
        if len(means) == 0:
            return []
        return estimate_rows(means.T)

    def estimate(self, arm: Arm, criterion: str | None = None) -> MeanEstimate | None:
        """The estimate at the end of the budget, or None if there is nothing to make it from."""
        if (arm, criterion) not in self._cached_estimates:
            band = self.band(arm, criterion)
            self._cached_estimates[arm, criterion] = band[-1] if band else None
        return self._cached_estimates[arm, criterion]

    @cached_property
    def comparisons(self) -> list[ArmComparison]:
        """Each guided arm against its strategy without coverage, against its other criteria, and against PGD."""
        with_baseline: list[tuple[Arm, Arm]] = []
        between_criteria: list[tuple[Arm, Arm]] = []
        with_attack: list[tuple[Arm, Arm]] = []
        for strategy in self.study.settings.guided:
            arms = [Arm(strategy.spelling, criterion) for criterion in self.criteria]
            with_baseline += [(arm, Arm(strategy.baseline.spelling)) for arm in arms]
            with_attack += [(arm, Arm(AttackSettings.name)) for arm in arms]
            if not self.measure.by_criterion:
                between_criteria += combinations(arms, 2)
        return [
            *self._compare("baseline", with_baseline),
            *self._compare("criteria", between_criteria),
            *self._compare("attack", with_attack),
        ]

    def against(self, family: Family, arm: Arm) -> ArmComparison | None:
        """The arm's first comparison in this family, or None if it has none yet."""
        for comparison in self.comparisons:
            if comparison.family == family and comparison.arm == arm:
                return comparison
        return None

    def _curves(self, arm: Arm, criterion: str | None) -> np.ndarray:
        """The measure in each of the arm's finished repeats, `[repeats, models, points along the budget]`."""
        criterion = criterion or arm.guide
        if criterion is None or not self.measure.by_criterion:
            criterion = ""
        if (arm, criterion) not in self._cached_curves:
            repeats = self.study.repeats(arm, self.models)
            if repeats:
                curves = np.array([[self.measure.curve(result, criterion) for result in row] for row in repeats])
            else:
                curves = np.empty((0, len(self.models), 1))
            self._cached_curves[arm, criterion] = curves
        return self._cached_curves[arm, criterion]

    def _scores(self, arm: Arm, criterion: str | None) -> np.ndarray:
        """The final values, `[models, repeats]`, made larger for better. Having nothing to measure is worst."""
        scores = self._curves(arm, criterion)[:, :, -1].T
        if not self.measure.more_is_better:
            scores = -scores
        return np.where(np.isnan(scores), -math.inf, scores.round(_TIE_DIGITS))

    def _compare(self, family: Family, pairs: Sequence[tuple[Arm, Arm]]) -> list[ArmComparison]:
        """The comparisons of those pairs that have results, corrected as one family."""
        strata_by_pair: dict[tuple[Arm, Arm], Strata] = {}
        for arm, other in pairs:
            arm_scores = self._scores(arm, arm.guide)
            other_scores = self._scores(other, arm.guide)
            if arm_scores.size and other_scores.size:
                strata_by_pair[arm, other] = list(zip(arm_scores, other_scores, strict=True))

        effects = superiorities(list(strata_by_pair.values()))
        p_values = [rank_sum_test(strata) for strata in strata_by_pair.values()]
        # A pair without results counts in the correction all the same, so that an early look is no more lenient.
        untested = [1.0] * (len(pairs) - len(p_values))
        corrected_p_values = holm(p_values + untested)
        return [
            ArmComparison(
                family=family,
                arm=arm,
                other=other,
                effect=effects[index],
                p=p_values[index],
                corrected_p=corrected_p_values[index],
                attainable=least_p(strata) * len(pairs) < LEVEL,
            )
            for index, ((arm, other), strata) in enumerate(strata_by_pair.items())
        ]
