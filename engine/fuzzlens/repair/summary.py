"""What a repair is of, in sentences. It does not import torch."""

from collections.abc import Sequence
from dataclasses import dataclass

from fuzzlens import library
from fuzzlens.errors import FuzzLensError
from fuzzlens.repair.sources import Source, open_sources, why_unusable
from fuzzlens.runs import CampaignStore, RepairStore
from fuzzlens.settings.repair import RepairSettings
from fuzzlens.text import join_truncated

UNCHECKED_WARNING = (
    "Findings that no referee has checked are used. If they no longer show their labels, the repair teaches wrong ones."
)


@dataclass(frozen=True)
class RepairSubject:
    """The model that a repair retrains, and the title of each campaign or scorecard that it learns from, by its id."""

    model: str
    campaigns: dict[str, str]

    @classmethod
    def of_runs(cls, stores: Sequence[Source]) -> "RepairSubject":
        model = library.title(stores[0].settings.model)
        return cls(model, {store.id: store.settings.title for store in stores})

    @classmethod
    def of_repair(cls, store: RepairStore) -> "RepairSubject":
        """What the repair stored. One that has not started, or is older, is described by what is left of its runs."""
        setup = store.meta("setup") or {}
        if "campaigns" in setup:
            return cls(setup["model"], setup["campaigns"])
        report = store.meta("report")
        model = report["campaign"]["model"] if report else None
        campaigns = {}
        for run in store.settings.runs:
            try:
                (source,) = open_sources([run])
                settings = source.settings
            except FuzzLensError:
                campaigns[run] = "A deleted run"
            else:
                campaigns[run] = settings.title
                model = settings.model
        return cls(library.title(model) if model else "an unknown model", campaigns)

    @property
    def title(self) -> str:
        return f"Repair of {self.model}"

    def sentence(self, settings: RepairSettings) -> str:
        runs = join_truncated([f"{title} ({run})" for run, title in self.campaigns.items()])
        if settings.method == "weakness":
            return f"It retrains a copy of {self.model} against the weaknesses that {runs} found."
        verdicts = "confirmed and unchecked" if settings.unchecked else "confirmed"
        return f"It retrains a copy of {self.model} on the {verdicts} findings of {runs}."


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
