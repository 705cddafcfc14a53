"""The store of an assessment: its health check, and the ids of its scorecard and its survey, which are runs too."""

from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any, Self, TypeVar

from fuzzlens.assessments.settings import AssessmentSettings
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.errors import RunError
from fuzzlens.records import Check, RunState
from fuzzlens.runs import control, database
from fuzzlens.runs.database import transaction
from fuzzlens.runs.store import Store, put_meta, put_progress, put_status
from fuzzlens.scorecards.store import ScorecardStore

S = TypeVar("S", bound=Store)


@dataclass(frozen=True, kw_only=True)
class AssessmentSetup:
    """What an assessment's health check found, and the sizes that were chosen from it.

    Attributes:
        warnings: what is doubtful about the model and the data, besides the checks.
        corrections: the settings that would raise a low accuracy.
        can_be_trained: whether the model is a module with gradients.
        can_learn_referee: whether there are enough labelled images, if one was asked for.
        all_images: how many the data has.
        images: how many the scorecard is to measure.
        seeds: how many the survey is to start from.
    """

    checks: list[Check]
    warnings: list[str]
    corrections: dict[str, Any]
    is_labelled: bool
    can_be_trained: bool
    can_learn_referee: bool
    all_images: int
    images: int
    seeds: int

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        return cls(**{**plain, "checks": [Check(**check) for check in plain["checks"]]})


class AssessmentStore(Store):
    """The store of an assessment. A progress row's `step` is the number of its three stages that are done."""

    kind = "assessment"
    settings_class = AssessmentSettings
    settings: AssessmentSettings
    python_opener = "open_assessment"
    unit = "stage"
    after_stop = "What it has measured and found is kept."

    def setup(self) -> AssessmentSetup | None:
        """None until the health check is done."""
        plain = self.meta("setup")
        return AssessmentSetup.from_plain(plain) if plain else None

    def scorecard(self) -> ScorecardStore | None:
        """None until it is begun."""
        return self.part(ScorecardStore)

    def survey(self) -> CampaignStore | None:
        """None until it is begun."""
        return self.part(CampaignStore)

    def part(self, kind: type[S]) -> S | None:
        if not self.has_begun(kind):
            return None
        folder = self.folder.with_name(self.meta(kind.kind))
        return kind(folder) if (folder / database.FILE).exists() else None

    def parts(self) -> list[str]:
        return [self.meta(kind.kind) for kind in (ScorecardStore, CampaignStore) if self.has_begun(kind)]

    def has_begun(self, kind: type[Store]) -> bool:
        return self.meta(kind.kind) is not None

    def set_part(self, part: Store) -> None:
        self.set_meta(**{part.kind: part.id})

    def commit(self, setup: AssessmentSetup, point: dict[str, Any], state: RunState, reason: str) -> None:
        with transaction(self.folder, write=True) as db:
            put_meta(db, setup=asdict(setup))
            put_progress(db, [point], state={})
            put_status(db, state, reason)

    def wind_up(self) -> None:
        """Stopping an assessment stops the part that it was working on."""
        for part in (self.scorecard(), self.survey()):
            with suppress(RunError):  # it may be damaged
                if part and control.status(part).state.resumable:
                    control.stop(part)
