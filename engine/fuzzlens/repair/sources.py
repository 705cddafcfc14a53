"""The runs that a repair learns from, the method that suits them, and what to call the repair."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from fuzzlens import library
from fuzzlens.audits.results import AuditResults
from fuzzlens.audits.store import AuditStore
from fuzzlens.campaign.selection import Selection
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.errors import FuzzLensError, RunError, SettingsError
from fuzzlens.messages import Fix, Message
from fuzzlens.repair.settings import OWN_SETTINGS, Method, RepairSettings
from fuzzlens.runs.catalogue import list_runs, open_store
from fuzzlens.runs.store import Store
from fuzzlens.scorecards.store import ScorecardStore
from fuzzlens.text import join_truncated, plural

Source: TypeAlias = CampaignStore | ScorecardStore | AuditStore

CONFIRMED = Selection(verdicts=["confirmed"])
UNCHECKED = Selection(verdicts=["unchecked", "waiting"])
_NOT_DOUBTED = Selection(verdicts=[*CONFIRMED.verdicts, *UNCHECKED.verdicts])


def usable_findings(*, unchecked: bool) -> Selection:
    return _NOT_DOUBTED if unchecked else CONFIRMED


def list_sources() -> list[Source]:
    """Every campaign, scorecard and audit, the newest first."""
    return [store for store in list_runs() if isinstance(store, Source)]


def open_sources(runs: Sequence[str]) -> list[Source]:
    """Each run once, even if it is named twice, as by its id and as `latest`."""
    return list({store.id: store for store in map(_open_source, runs)}.values())


def _open_source(name: str) -> Source:
    store: Store | None = next(iter(list_sources()), None) if name == "latest" else None
    store = store or open_store(name)
    if not isinstance(store, Source):
        raise RunError(f"Run {store.id} is a {store.kind}. A repair learns from a campaign, a scorecard or an audit.")
    return store


def has_mutators(store: Source) -> bool:
    """Whether the run's failures were made by mutators, which can be drawn afresh."""
    if not isinstance(store, CampaignStore):
        return True
    strategy = store.settings.strategy
    return strategy.mutates or strategy.name == "attack"


def best_method(stores: Sequence[Source]) -> Method:
    return "weakness" if all(map(has_mutators, stores)) else "findings"


def choose_settings(values: Mapping[str, Any]) -> RepairSettings:
    """The settings of a new repair, with whole ids for its runs and a method that suits them, unless one is given."""
    asked = RepairSettings.build(values)
    names = asked.runs
    if values.get("method") == "findings":
        names = tuple(open_store(name, CampaignStore).id if name == "latest" else name for name in names)
    stores = open_sources(names)
    implied = (method for method, keys in OWN_SETTINGS.items() if any(key in values for key in keys))
    method = values.get("method") or next(implied, best_method(stores))
    for owner, keys in OWN_SETTINGS.items():
        for key in keys:
            if key in values and owner != method:
                raise SettingsError(
                    f"The setting {key} belongs to the method {owner!r}, so it would do nothing in a repair by "
                    f"{method!r}.",
                    Fix("remove it"),
                    Fix("choose that method", "method", owner),
                )
    if isinstance(stores[0], AuditStore):
        _refuse_what_an_audit_has_no_use_for(values, method)
    if "steps" in values and values.get("epochs"):
        raise SettingsError("Both steps and epochs are given, and each sets the length of the training. Keep one.")
    return RepairSettings.build({**values, "runs": [store.id for store in stores], "method": method})


def _refuse_what_an_audit_has_no_use_for(values: Mapping[str, Any], method: Method) -> None:
    given = [key for key in ("conditions", "worst", "draws") if key in values] + ["method"] * (method == "findings")
    if given:
        raise SettingsError(
            "A repair of an audit trains on its mark, and on nothing else.", Fix("leave this out", given[0])
        )


def why_unusable(store: Source, *, unchecked: bool = False, has_objects: bool = False) -> str | None:
    """Why a repair cannot learn from a run, with what to do about it. None if it can.

    Args:
        unchecked: whether findings that no referee has checked may be used.
        has_objects: whether a Python caller has supplied the objects that the run tested.
    """
    if store.in_memory and not has_objects:
        return (
            f"Run {store.id} tested objects in a Python program. Give them to fuzzlens.repair there, with the method "
            "'weakness', or run it on files."
        )
    if isinstance(store, CampaignStore):
        return _why_no_findings(store, unchecked=unchecked)
    if isinstance(store, AuditStore):
        return _why_no_shortcut(store)
    setup = store.setup()
    if setup is None or store.last_step() == 0:
        return f"Scorecard {store.id} has measured no image yet. Wait for it, or resume it."
    if not setup.is_labelled:
        return f"Scorecard {store.id} had no labels, so a repair could not be judged. Run it on labelled images."
    return None


def _why_no_shortcut(store: AuditStore) -> str | None:
    results = AuditResults.read(store)
    if results is None or not results.shortcuts:
        return f"Audit {store.id} has proved no shortcut, so there is none to train out."
    if not results.setup.is_labelled:
        return f"Audit {store.id} had no labels, so a repair could not be judged. Run it on labelled images."
    return None


def _why_no_findings(store: CampaignStore, *, unchecked: bool) -> str | None:
    if store.findings.count(usable_findings(unchecked=unchecked)):
        return None
    unchecked_count = store.findings.count(UNCHECKED)
    if unchecked_count:
        return Message(
            f"Run {store.id} has {plural(unchecked_count, 'unchecked finding')} and no confirmed findings. "
            "No referee has judged them, so they may no longer show their labels, and could teach the model wrong "
            "ones.",
            Fix("if they look right in the Gallery, use unchecked findings", "unchecked"),
            "Otherwise mark the real ones there, or run the campaign again with a referee.",
        )
    if store.findings.count():
        return (
            f"Run {store.id} has no confirmed findings: its referee or a review doubted them all. "
            "Mark some as real in the Gallery, or choose another campaign."
        )
    return f"Run {store.id} has no findings, and so no confirmed findings. Fuzz for longer, or choose another campaign."


def require_same_subject(stores: Sequence[Source]) -> None:
    """Raise unless every run tested the same model on the same data. All must have begun."""
    if len(stores) == 1:
        return
    if any(isinstance(store, AuditStore) for store in stores):
        raise RunError(
            "A repair learns from an audit alone. Remove its shortcut first, and test the new weights again."
        )
    hashes = [store.meta("setup")["hashes"] for store in stores]
    for store, own in zip(stores, hashes, strict=True):
        for part in ("model", "data"):
            if own[part] != hashes[0][part]:
                raise RunError(f"Runs {stores[0].id} and {store.id} differ in their {part}. Repair them separately.")


@dataclass(frozen=True)
class RepairSubject:
    """The model that a repair retrains, with its checkpoint, and the title of each run that it learns from, by id."""

    model: str
    campaigns: dict[str, str]

    @classmethod
    def of_runs(cls, stores: Sequence[Source]) -> "RepairSubject":
        return cls(stores[0].subject, {store.id: store.settings.title for store in stores})

    @classmethod
    def of_repair(cls, store: Store) -> "RepairSubject":
        """What the repair stored. One that has not started, or is older, is described by what is left of its runs."""
        setup = store.meta("setup") or {}
        report = store.meta("report")
        model = library.with_weights(report["campaign"]["model"], report["campaign"].get("weights")) if report else None
        if "campaigns" in setup:  # up to format 3, it stored the model without its checkpoint
            return cls(model or setup["model"], setup["campaigns"])
        campaigns = {}
        for run in store.settings.runs:
            try:
                (source,) = open_sources([run])
                settings = source.settings
            except FuzzLensError:
                campaigns[run] = "A deleted run"
            else:
                campaigns[run] = settings.title
                model = source.subject
        return cls(model or "an unknown model", campaigns)

    @property
    def title(self) -> str:
        return f"Repair of {library.title(self.model)}"

    def sentence(self, settings: RepairSettings) -> str:
        runs = join_truncated([f"{title} ({run})" for run, title in self.campaigns.items()])
        model = library.title(self.model)
        if settings.method == "weakness":
            return f"It retrains a copy of {model} against the weaknesses that {runs} found."
        verdicts = "confirmed and unchecked" if settings.unchecked else "confirmed"
        return f"It retrains a copy of {model} on the {verdicts} findings of {runs}."


def why_nothing_to_repair(stores: Sequence[Source]) -> str:
    """What to tell someone none of whose runs is usable. It speaks of the first that has any results."""
    for store in stores:
        try:
            has_results = store.findings.count() if isinstance(store, CampaignStore) else store.last_step()
            reason = why_unusable(store, unchecked=True) if has_results else None
        except FuzzLensError:
            continue  # a damaged run says so wherever runs are listed
        if reason:
            return reason
    return "A repair learns from a scorecard or from a campaign's findings, so run one first."
