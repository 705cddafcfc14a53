"""What a repair is of, and which campaigns one can learn from, in sentences. It does not import torch."""

from collections.abc import Sequence
from dataclasses import dataclass

from fuzzlens import library
from fuzzlens.errors import FuzzLensError
from fuzzlens.runs import CampaignStore, RepairStore, Selection, open_store
from fuzzlens.text import join_truncated, plural

CONFIRMED = Selection(verdicts=["confirmed"])
_UNCHECKED = Selection(verdicts=["unchecked"])


@dataclass(frozen=True)
class RepairSubject:
    """The model that a repair retrains, and the title of each campaign that it learns from, by the run's id."""

    model: str
    campaigns: dict[str, str]

    @classmethod
    def of_campaigns(cls, stores: Sequence[CampaignStore]) -> "RepairSubject":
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
                settings = open_store(run, CampaignStore).settings
            except FuzzLensError:
                campaigns[run] = "A deleted campaign"
            else:
                campaigns[run] = settings.title
                model = settings.model
        return cls(library.title(model) if model else "an unknown model", campaigns)

    @property
    def title(self) -> str:
        return f"Repair of {self.model}"

    @property
    def sentence(self) -> str:
        campaigns = join_truncated([f"{title} ({run})" for run, title in self.campaigns.items()])
        return f"It retrains a copy of {self.model} on the confirmed findings of {campaigns}."


def why_unusable(store: CampaignStore) -> str | None:
    """Why a repair cannot learn from a campaign, with what to do about it. None if it can."""
    if store.in_memory:
        return f"Run {store.id} tested objects in a Python program. Run it on files to repair its model."
    if store.findings.count(CONFIRMED):
        return None
    unchecked = store.findings.count(_UNCHECKED)
    if unchecked:
        return (
            f"Run {store.id} has {plural(unchecked, 'unchecked finding')} and no confirmed findings. "
            "It had no referee, so they may no longer show their labels, and could teach the model wrong ones. "
            "Mark some as real in the Gallery, or run the campaign again with a referee."
        )
    if store.findings.count():
        return (
            f"Run {store.id} has no confirmed findings: its referee or a review doubted them all. "
            "Mark some as real in the Gallery, or choose another campaign."
        )
    return f"Run {store.id} has no findings, and so no confirmed findings. Fuzz for longer, or choose another campaign."


def why_nothing_to_repair(stores: Sequence[CampaignStore]) -> str:
    """What to tell someone none of whose campaigns is usable. It speaks of the first that has any findings."""
    for store in stores:
        try:
            reason = why_unusable(store) if store.findings.count() else None
        except FuzzLensError:
            continue  # a damaged run says so wherever runs are listed
        if reason:
            return reason
    return "A repair learns from a campaign's confirmed findings, so run one first."
