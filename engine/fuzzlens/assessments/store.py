"""The store of an assessment: its health check, and the ids of its audit, scorecard and survey, which are runs too."""

from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any, Self, TypeVar

from fuzzlens.assessments.settings import AssessmentSettings
from fuzzlens.audits.store import AuditStore
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.diffs.store import DiffStore
from fuzzlens.errors import RunError
from fuzzlens.records import Check, RunState
from fuzzlens.runs import control, database
from fuzzlens.runs.catalogue import open_store
from fuzzlens.runs.database import transaction
from fuzzlens.runs.store import Store, put_meta, put_progress, put_status
from fuzzlens.scorecards.store import ScorecardStore

S = TypeVar("S", bound=Store)

_PARTS: dict[type[Store], str] = {AuditStore: "Audit", ScorecardStore: "Scorecard", CampaignStore: "Survey"}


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
        has_audit: false for an assessment that was begun in format 3.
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
    has_audit: bool = False

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        return cls(**{**plain, "checks": [Check(**check) for check in plain["checks"]]})

    @property
    def kinds(self) -> dict[type[Store], str]:
        """The kinds of its parts in their order, each with its title."""
        return {kind: title for kind, title in _PARTS.items() if self.has_audit or kind is not AuditStore}


class AssessmentStore(Store):
    """The store of an assessment. A progress row's `step` is the number of its stages that are done."""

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

    @classmethod
    def pinned(cls, settings: AssessmentSettings) -> dict[str, Any]:
        plain = super().pinned(settings)
        return {**plain, "diff": open_store(settings.diff, DiffStore).id} if settings.diff else plain

    def add_to_report(self, *, diff: str | None, note: str) -> None:
        """Put these in the place of the diff and the note that the report had."""
        added = AssessmentSettings.build({"diff": diff, "note": note})
        diff_id = diff or None
        if diff and diff != self.settings.diff:
            diff_id = open_store(diff, DiffStore).id
        self.set_meta(settings=self.meta("settings") | {"diff": diff_id, "note": added.note})
        vars(self).pop("settings", None)

    def diff(self) -> DiffStore | None:
        """The diff that the report includes. Deleting one only hides it for as long as this needs it."""
        folder = self.folder.with_name(self.settings.diff) if self.settings.diff else None
        return DiffStore(folder) if folder and (folder / database.FILE).exists() else None

    def audit(self) -> AuditStore | None:
        """None until it is begun."""
        return self.part(AuditStore)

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
        return [self.meta(kind.kind) for kind in _PARTS if self.has_begun(kind)]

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
        for part in map(self.part, _PARTS):
            with suppress(RunError):  # it may be damaged
                if part and control.status(part).state.resumable:
                    control.stop(part)
