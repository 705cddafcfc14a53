"""The one table of the kinds of run. A new kind is an entry here, and the files that the entry names."""

from dataclasses import dataclass

from fuzzlens.runs.assessments import AssessmentStore
from fuzzlens.runs.campaigns import CampaignStore
from fuzzlens.runs.diffs import DiffStore
from fuzzlens.runs.scorecards import ScorecardStore
from fuzzlens.runs.store import Store, needs_newer_fuzzlens
from fuzzlens.runs.studies import StudyStore
from fuzzlens.runs.trainings import GeneratorStore, RepairStore
from fuzzlens.settings import CampaignSettings
from fuzzlens.settings.assessment import AssessmentSettings
from fuzzlens.settings.base import RunSettings
from fuzzlens.settings.diff import DiffSettings
from fuzzlens.settings.generator import GeneratorSettings
from fuzzlens.settings.repair import RepairSettings
from fuzzlens.settings.scorecard import ScorecardSettings
from fuzzlens.settings.study import StudySettings


@dataclass(frozen=True, kw_only=True)
class RunKind:
    """One kind of run.

    `builder` and `reporter` are names for `pkgutil.resolve_name`. They are imported only when they are needed, so
    that listing runs does not load torch.

    Attributes:
        name: what is stored with each run, and what `store.kind` says.
        settings: the class of its settings.
        store: the class that reads and writes its folder.
        page: the dashboard page that watches it.
        builder: the module that builds, checks and rebuilds its job, as `worker.jobs.JobBuilder` describes.
        reporter: the subclass of `cli.reporters.base.Reporter` that summarises, prints and exports it.
    """

    name: str
    settings: type[RunSettings]
    store: type[Store]
    page: str
    builder: str
    reporter: str


_BUILT_IN = (
    RunKind(
        name="campaign",
        settings=CampaignSettings,
        store=CampaignStore,
        page="live",
        builder="fuzzlens.worker.campaigns",
        reporter="fuzzlens.cli.reporters.campaigns:CampaignReporter",
    ),
    RunKind(
        name="scorecard",
        settings=ScorecardSettings,
        store=ScorecardStore,
        page="scorecard",
        builder="fuzzlens.worker.scorecards",
        reporter="fuzzlens.cli.reporters.scorecards:ScorecardReporter",
    ),
    RunKind(
        name="assessment",
        settings=AssessmentSettings,
        store=AssessmentStore,
        page="assessment",
        builder="fuzzlens.worker.assessments",
        reporter="fuzzlens.cli.reporters.assessments:AssessmentReporter",
    ),
    RunKind(
        name="diff",
        settings=DiffSettings,
        store=DiffStore,
        page="compare",
        builder="fuzzlens.worker.diffs",
        reporter="fuzzlens.cli.reporters.diffs:DiffReporter",
    ),
    RunKind(
        name="generator",
        settings=GeneratorSettings,
        store=GeneratorStore,
        page="generator",
        builder="fuzzlens.worker.generators",
        reporter="fuzzlens.cli.reporters.trainings:GeneratorReporter",
    ),
    RunKind(
        name="repair",
        settings=RepairSettings,
        store=RepairStore,
        page="repair",
        builder="fuzzlens.worker.repairs",
        reporter="fuzzlens.cli.reporters.trainings:RepairReporter",
    ),
    RunKind(
        name="study",
        settings=StudySettings,
        store=StudyStore,
        page="compare",
        builder="fuzzlens.worker.studies",
        reporter="fuzzlens.cli.reporters.studies:StudyReporter",
    ),
)

# A run that a newer FuzzLens made may be of a kind that is not here. It opens as an `UnknownKindStore`.
KINDS: dict[str, RunKind] = {kind.name: kind for kind in _BUILT_IN}


def require_known_kind(store: Store) -> None:
    if store.kind not in KINDS:
        raise needs_newer_fuzzlens(store)


def kind_of(store: Store) -> RunKind:
    """The kind of a stored run. Raises `RunError` for one that only a newer FuzzLens knows."""
    require_known_kind(store)
    return KINDS[store.kind]


def kind_for(settings: RunSettings) -> RunKind:
    """The kind of run that these settings describe."""
    by_settings_class = {kind.settings: kind for kind in KINDS.values()}
    return by_settings_class[type(settings)]
