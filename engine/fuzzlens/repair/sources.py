"""The runs that a repair learns from, and the method that suits them. It does not import torch."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from fuzzlens.errors import RunError, SettingsError
from fuzzlens.runs import CampaignStore, ScorecardStore, Selection, Store, list_runs, open_store
from fuzzlens.settings import CampaignSettings
from fuzzlens.settings.repair import OWN_SETTINGS, Method, RepairSettings
from fuzzlens.text import plural

Source: TypeAlias = CampaignStore | ScorecardStore

CONFIRMED = Selection(verdicts=["confirmed"])
UNCHECKED = Selection(verdicts=["unchecked", "waiting"])
_NOT_DOUBTED = Selection(verdicts=[*CONFIRMED.verdicts, *UNCHECKED.verdicts])
# `fuzzlens repair RUN` has always trained on the findings of these strategies, and scripts read that report.
_FIRST_STRATEGIES = ("deephunter", "adaptive", "deepxplore", "dlfuzz", "fuzzgan", "random", "attack")


def usable_findings(*, unchecked: bool) -> Selection:
    return _NOT_DOUBTED if unchecked else CONFIRMED


def list_sources() -> list[Source]:
    """Every campaign and scorecard, the newest first."""
    return [store for store in list_runs() if isinstance(store, Source)]


def open_sources(runs: Sequence[str]) -> list[Source]:
    """Each run once, even if it is named twice, as by its id and as `latest`."""
    return list({store.id: store for store in map(_open_source, runs)}.values())


def _open_source(name: str) -> Source:
    store: Store | None = next(iter(list_sources()), None) if name == "latest" else None
    store = store or open_store(name)
    if not isinstance(store, Source):
        raise RunError(f"Run {store.id} is a {store.kind}. A repair learns from a campaign or a scorecard.")
    return store


def settings_for_loading(store: Source) -> CampaignSettings:
    """The model and the data of a run, in the form that `ModelUnderTest` opens."""
    return store.settings if isinstance(store, CampaignStore) else store.settings.for_loading()


def has_mutators(store: Source) -> bool:
    """Whether the run's failures were made by mutators, which can be drawn afresh."""
    if isinstance(store, ScorecardStore):
        return True
    strategy = store.settings.strategy
    return strategy.mutates or strategy.name == "attack"


def best_method(stores: Sequence[Source]) -> Method:
    return "weakness" if all(map(has_mutators, stores)) else "findings"


def choose_settings(values: Mapping[str, Any], *, as_first_release: bool = False) -> RepairSettings:
    """The settings of a new repair, with whole ids for its runs and a method that suits them, unless one is given.

    With `as_first_release`, a request that the first release understood trains on findings, as it did then.
    """
    asked = RepairSettings.build(values)
    names = asked.runs
    if values.get("method") == "findings":
        names = tuple(open_store(name, CampaignStore).id if name == "latest" else name for name in names)
    stores = open_sources(names)
    method = values.get("method") or _default_method(stores, values, as_first_release=as_first_release)
    for owner, keys in OWN_SETTINGS.items():
        for key in keys:
            if key in values and owner != method:
                raise SettingsError(
                    f"The setting {key} belongs to the method {owner!r}, so it would do nothing in a repair by "
                    f"{method!r}. Remove it, or choose that method (--method {owner})."
                )
    if "steps" in values and values.get("epochs"):
        raise SettingsError("Both steps and epochs are given, and each sets the length of the training. Keep one.")
    return RepairSettings.build({**values, "runs": [store.id for store in stores], "method": method})


def _default_method(stores: Sequence[Source], values: Mapping[str, Any], *, as_first_release: bool) -> Method:
    for method, keys in OWN_SETTINGS.items():
        if any(key in values for key in keys):
            return method
    strategies = [store.settings.strategy.name if isinstance(store, CampaignStore) else None for store in stores]
    if as_first_release and all(name in _FIRST_STRATEGIES for name in strategies):
        return "findings"
    return best_method(stores)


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
    setup = store.setup()
    if setup is None or store.last_step() == 0:
        return f"Scorecard {store.id} has measured no image yet. Wait for it, or resume it."
    if not setup.is_labelled:
        return f"Scorecard {store.id} had no labels, so a repair could not be judged. Run it on labelled images."
    return None


def _why_no_findings(store: CampaignStore, *, unchecked: bool) -> str | None:
    if store.findings.count(usable_findings(unchecked=unchecked)):
        return None
    unchecked_count = store.findings.count(UNCHECKED)
    if unchecked_count:
        return (
            f"Run {store.id} has {plural(unchecked_count, 'unchecked finding')} and no confirmed findings. "
            "No referee has judged them, so they may no longer show their labels, and could teach the model wrong "
            "ones. If they look right in the Gallery, use unchecked findings (--unchecked). Otherwise mark the real "
            "ones there, or run the campaign again with a referee."
        )
    if store.findings.count():
        return (
            f"Run {store.id} has no confirmed findings: its referee or a review doubted them all. "
            "Mark some as real in the Gallery, or choose another campaign."
        )
    return f"Run {store.id} has no findings, and so no confirmed findings. Fuzz for longer, or choose another campaign."


def common_hashes(stores: Sequence[Source]) -> dict[str, str]:
    """The first run's hashes, provided that every run tested the same model on the same data. All must have begun."""
    hashes = [store.meta("setup")["hashes"] for store in stores]
    for store, own in zip(stores, hashes, strict=True):
        for part in ("model", "data"):
            if own[part] != hashes[0][part]:
                raise RunError(f"Runs {stores[0].id} and {store.id} differ in their {part}. Repair them separately.")
    return hashes[0]
