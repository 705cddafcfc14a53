"""What a replay came to: each case and each weakness, in figures and in words. Nothing here needs torch."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fuzzlens.loading.scope import Scope
from fuzzlens.messages import Fix, Message
from fuzzlens.records import Fact, warnings_in
from fuzzlens.runs import gate
from fuzzlens.runs.gate import Evidence, NothingTested
from fuzzlens.suites.file import Suite
from fuzzlens.suites.manifest import Case
from fuzzlens.text import join_truncated, plural
from fuzzlens.views import account
from fuzzlens.views.csv_tables import to_csv
from fuzzlens.views.junit import GateCheck

CAVEAT = (
    "Old findings flatter any new model: they were chosen where the old one is weakest, and the new one has weak "
    "spots of its own. To learn whether it is safer, show both the same fresh inputs with `fuzzlens diff`."
)
CASE_COLUMNS = (*Case.model_fields, "answer", "fixed", "seed_is_right")
_MOST_WRONG_SEEDS = 0.5  # the share above which the model looks wrongly loaded


@dataclass(frozen=True)
class CaseOutcome:
    """What the model makes of one case.

    Attributes:
        seed_is_right: None for a generated case, which has no seed.
        is_masked: whether the answer is right only in a way that shows no fix (see `masking`).
    """

    case: Case
    answer: str
    is_fixed: bool
    seed_is_right: bool | None
    is_masked: bool = False


@dataclass(frozen=True)
class ReplayedWeakness:
    """The cases that need the same mutators, and in which the old model took one class for one other."""

    needs: tuple[str, ...]
    label: str
    mistaken_for: str
    outcomes: list[CaseOutcome]

    @property
    def mutators(self) -> str:
        return " + ".join(self.needs) or "generated"

    @property
    def title(self) -> str:
        return f"{self.mutators}: {self.label} → {self.mistaken_for}"

    @property
    def failing(self) -> list[CaseOutcome]:
        return [outcome for outcome in self.outcomes if not outcome.is_fixed]

    @property
    def fixed(self) -> int:
        return len(self.outcomes) - len(self.failing)


@dataclass(frozen=True)
class ReplayResults:
    """A suite's cases as one model reads them. A case is fixed only if the model gives its label.

    Attributes:
        answers: the different classes that the model gave to any picture.
        why_masked: the reason, if any cases are masked, as it reads after "the model".
    """

    suite: Suite
    model: str
    outcomes: list[CaseOutcome]
    facts: list[Fact]
    answers: Collection[int] = ()
    why_masked: str = ""

    @property
    def fixed(self) -> int:
        return sum(outcome.is_fixed for outcome in self.outcomes)

    @property
    def failing(self) -> int:
        return len(self.outcomes) - self.fixed

    @cached_property
    def weaknesses(self) -> list[ReplayedWeakness]:
        """Those with the most failing cases first."""
        groups = defaultdict(list)
        for outcome in self.outcomes:
            case = outcome.case
            groups[tuple(case.needs), case.label, case.mistaken_for].append(outcome)
        weaknesses = [ReplayedWeakness(*key, outcomes) for key, outcomes in groups.items()]
        return sorted(
            weaknesses, key=lambda weakness: (-len(weakness.failing), -len(weakness.outcomes), weakness.title)
        )

    @property
    def failing_weaknesses(self) -> list[ReplayedWeakness]:
        return [weakness for weakness in self.weaknesses if weakness.failing]

    @property
    def headline(self) -> str:
        if not self.outcomes:
            return "There is no case to replay."
        cases = plural(len(self.outcomes), "case")
        weaknesses = plural(len(self.weaknesses), "weakness")
        if not self.failing:
            return f"Everything is fixed: {cases} of {weaknesses}."
        return f"Still failing: {len(self.failing_weaknesses):,} of {weaknesses}, and {self.failing:,} of {cases}."

    @property
    def details(self) -> list[str]:
        """The sentences that follow the headline."""
        if not self.failing:
            return []
        failing = [outcome for outcome in self.outcomes if not outcome.is_fixed and not outcome.is_masked]
        same = sum(outcome.answer == outcome.case.mistaken_for for outcome in failing)
        sentences = [
            f"The model has fixed {plural(self.fixed, 'case')}. It repeats the old mistake in {same:,}, "
            f"and makes another in {len(failing) - same:,}."
        ]
        if masked := self.failing - len(failing):
            sentences.append(
                f"It gives the label in {masked:,} more, which count as failing: the model {self.why_masked}, and may "
                "only blur their fine noise. Fuzz it to find out."
            )
        if wrong_seeds := sum(outcome.seed_is_right is False for outcome in failing):
            sentences.append(f"In {wrong_seeds:,} of the failing cases, it gets even the unchanged seed wrong.")
        return sentences

    @property
    def warnings(self) -> list[str]:
        found = warnings_in(self.facts)
        seeds = {outcome.case.seed: outcome.seed_is_right for outcome in self.outcomes if outcome.case.seed is not None}
        wrong = list(seeds.values()).count(False)
        if wrong > _MOST_WRONG_SEEDS * len(seeds):
            found.append(
                Message(
                    f"The model gets {wrong:,} of {plural(len(seeds), 'unchanged seed')} wrong, and the old one got "
                    "them all right.",
                    Fix("check its class names", "classes"),
                    Fix("its size", "size"),
                    Fix("its normalisation", "normalise"),
                )
            )
        return found

    def weakness_rows(self) -> list[dict[str, Any]]:
        return [
            {
                "needs": list(weakness.needs),
                "label": weakness.label,
                "mistaken_for": weakness.mistaken_for,
                "cases": len(weakness.outcomes),
                "fixed": weakness.fixed,
                "failing": len(weakness.failing),
                "failing_ids": [outcome.case.id for outcome in weakness.failing],
            }
            for weakness in self.weaknesses
        ]

    def case_rows(self) -> list[dict[str, Any]]:
        """Each case's value for each of `CASE_COLUMNS`."""
        return [
            {
                **outcome.case.model_dump(),
                "needs": " + ".join(outcome.case.needs),
                "answer": outcome.answer,
                "fixed": outcome.is_fixed,
                "seed_is_right": outcome.seed_is_right,
            }
            for outcome in self.outcomes
        ]

    def to_csv(self) -> bytes:
        return to_csv(CASE_COLUMNS, self.case_rows())

    def summary(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        return {
            "suite": self.suite.name,
            "model": self.model,
            "cases": len(self.outcomes),
            "fixed": self.fixed,
            "failing": self.failing,
            "weaknesses": len(self.weaknesses),
            "failing_weaknesses": len(self.failing_weaknesses),
            "by_weakness": self.weakness_rows(),
            "sentences": [self.headline, *self.details, CAVEAT],
            **account.to_json(self.facts, self.warnings),
        }

    def checks(self, max_failing: int) -> list[GateCheck]:
        """A check of the total against `max_failing`, and then one for each weakness."""
        return gate.decide("replay", lambda: self._evidence(max_failing))

    def _evidence(self, max_failing: int) -> Evidence:
        if not self.outcomes:
            raise NothingTested(f"{self.suite.name} has no case for this model. Replay a suite that has some.")
        too_lenient = Message(
            f"all of the {plural(len(self.outcomes), 'case')} may fail within the {max_failing:,} allowed.",
            Fix("allow fewer", "max_failing"),
        )
        return Evidence(
            checks=self._against_limit(max_failing),
            scope=Scope(),  # a picture that cannot be read, or a label that is no class, has ended the replay
            classes=(),
            more_classes=Fix("replay another suite"),
            answers=self.answers,
            why_it_could_not_fail=too_lenient if max_failing >= len(self.outcomes) else None,
        )

    def _against_limit(self, max_failing: int) -> list[GateCheck]:
        cases = plural(len(self.outcomes), "case")
        is_over = self.failing > max_failing
        relation = "more than" if is_over else "within"
        total = f"Still failing: {self.failing:,} of {cases}, {relation} the {max_failing:,} allowed."
        checks = [GateCheck.of("replay", "failing cases", total, has_failed=is_over)]
        for weakness in self.weaknesses:
            failing = [str(outcome.case.id) for outcome in weakness.failing]
            text = f"{weakness.title}: {len(failing):,} of {plural(len(weakness.outcomes), 'case')} still failing"
            text += f" (id {join_truncated(failing)})." if failing else "."
            if not failing:
                checks.append(GateCheck("replay.weaknesses", weakness.title, text, "passed"))
            else:
                checks.append(GateCheck("replay.weaknesses", weakness.title, text, "failed" if is_over else "allowed"))
        return checks
