"""The addresses of Live and the Gallery, either of which may have a finding open."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, ClassVar, Literal, NamedTuple, Self

import streamlit as st
from pydantic import Field, NonNegativeInt, PositiveInt

from fuzzlens.campaign.measuring.record import main_weaknesses
from fuzzlens.campaign.selection import ORDERS, Selection
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.campaign.weaknesses import as_weaknesses
from fuzzlens.records import VERDICTS, Setup
from pages.components.address import Address

REVIEWED = {"any": None, "not yet": False, "done": True}
_FILTERS = ("label", "prediction", "mutator", "verdict", "review", "seed", "cause", "region", "needs")
MAIN = "main"  # with a number from 1, it names a main weakness
_WEAKNESS = re.compile(r"([0-9]{1,9}):([0-9]{1,9}):(.+)")  # as in `3:8:fog`
_Id = Annotated[int, Field(ge=0, lt=2**62)]  # SQLite raises for an integer that is too large


class OpenWeakness(NamedTuple):
    """A weakness by name, and the fields of a `Selection` that pick out its findings."""

    title: str
    labels: Sequence[int]
    predictions: Sequence[int]
    needs: Sequence[str]


class FindingAddress(Address):
    """`finding` is open in the inspector, on its `tab`. `neuron` is open there, or else on Live."""

    resets: ClassVar[Mapping[str, Collection[str]]] = dict.fromkeys(("finding", "tab"), ("neuron",))

    finding: _Id | None = None
    tab: str = ""
    neuron: NonNegativeInt | None = None

    def listed(self, store: CampaignStore, selection: Selection) -> list[int]:
        """The ids of the selected findings. While one is open, no review or new finding changes the list."""
        place = self.model_dump(exclude={"finding", "tab", "neuron"})
        held_at, ids = st.session_state.get("listed", (None, []))
        if held_at != place or self.finding not in ids:
            ids = store.findings.ids(selection)
            st.session_state["listed"] = (place, ids)
        return ids


class LiveAddress(FindingAddress):
    against: Literal["inputs", "passes", "seconds"] = "inputs"


class GalleryAddress(FindingAddress):
    """The filters, a `weakness` among the findings that pass them, and the open page of the `cards` and of the grid."""

    resets: ClassVar = {
        **FindingAddress.resets,
        **dict.fromkeys(_FILTERS, ("weakness", "cards", "page")),
        **dict.fromkeys(("weakness", "sort"), ("page",)),
        "combined": ("cards",),
    }

    label: tuple[str, ...] = ()
    prediction: tuple[str, ...] = ()
    mutator: tuple[str, ...] = ()
    verdict: tuple[str, ...] = ()
    review: Literal["any", "not yet", "done"] = "any"
    seed: tuple[_Id, ...] = ()
    cause: tuple[str, ...] = ()
    region: tuple[float, ...] = ()
    needs: tuple[str, ...] = ()
    sort: str = ""
    weakness: str = ""
    view: Literal["", "main", "weaknesses", "groups", "confusions", "map"] = ""
    group: Literal["cause", "pair", "seed"] = "cause"
    combined: bool = False
    cards: PositiveInt = 1
    page: PositiveInt = 1

    def settle_in(self, store: CampaignStore, setup: Setup) -> Self:
        """The address without what this run does not have."""
        classes = class_titles(setup)
        options = {"label": classes, "prediction": classes, "mutator": setup.operators, "verdict": VERDICTS}
        known = {
            field: [value for value in dict.fromkeys(getattr(self, field)) if value in values]
            for field, values in options.items()
        }
        checked = self.model_validate(dict(self) | known)
        has_main = bool(main_weaknesses(store))
        is_narrowed = checked.filtered(setup) != GalleryAddress().filtered(setup) or _WEAKNESS.fullmatch(self.weakness)
        view = self.view or ("weaknesses" if is_narrowed else "main")
        return checked.settle(
            view=view if has_main or view != "main" else "weaknesses",
            run=store.id,
            sort=self.sort if self.sort in ORDERS else "",
            region=self.region if len(self.region) == 4 else (),
            weakness=self.weakness if checked.open_weakness(store, setup) else "",
            group=self.group if setup.seeds or self.group != "seed" else "cause",
        )

    def open_weakness(self, store: CampaignStore, setup: Setup) -> OpenWeakness | None:
        """As much of it as passes the filters, or None if nothing does."""
        main = {f"{MAIN}{number}": weakness for number, weakness in enumerate(main_weaknesses(store), start=1)}
        if weakness := main.get(self.weakness):
            labels, prediction, needs = weakness.labels, weakness.prediction, weakness.needs
        elif match := _WEAKNESS.fullmatch(self.weakness):
            labels, prediction, needs = [int(match[1])], int(match[2]), match[3].split(":")
        else:
            return None
        filtered = self.filtered(setup)
        labels = [label for label in filtered.labels or range(setup.classes) if label in labels]
        predictions = [other for other in filtered.predictions or range(setup.classes) if prediction in (None, other)]
        if not labels or not predictions or sorted(self.needs or needs) != sorted(needs):
            return None
        true, wrong = (setup.class_name(some[0]) if len(some) == 1 else "several" for some in (labels, predictions))
        return OpenWeakness(f"{' + '.join(needs).replace('_', ' ')}: {true} → {wrong}", labels, predictions, needs)

    def order(self, store: CampaignStore) -> str:
        # Most of a survey's oldest findings are doubtful, since it begins with strong changes.
        return self.sort or ("confirmed first" if store.settings.strategy.seeks_weaknesses else "oldest")

    def filtered(self, setup: Setup) -> Selection:
        """What the overview summarises."""
        classes = class_titles(setup)
        return Selection(
            labels=[classes.index(title) for title in self.label],
            predictions=[classes.index(title) for title in self.prediction],
            mutators=self.mutator,
            verdicts=self.verdict,
            reviewed=REVIEWED[self.review],
            seeds=self.seed,
            causes=self.cause,
            region=self.region,
            needs=self.needs,
        )

    def selection(self, store: CampaignStore, setup: Setup) -> Selection:
        """What the grid shows, the inspector moves through and Export saves."""
        selection = replace(self.filtered(setup), order=self.order(store))
        if weakness := self.open_weakness(store, setup):
            counted = as_weaknesses(store.findings, setup, selection)  # as its card counts them
            return replace(counted, labels=weakness.labels, predictions=weakness.predictions, needs=weakness.needs)
        return selection


def seed_name(store: CampaignStore, seed_id: int) -> str:
    """The seed's file, if it came from one."""
    return (store.meta("seed_files") or {}).get(str(seed_id), f"Seed {seed_id}")


def class_titles(setup: Setup) -> list[str]:
    """What an address calls each class: its name, and its number too if an earlier class has that name."""
    titles: dict[str, None] = {}
    for number in range(setup.classes):
        name = setup.class_name(number)
        titles[f"{name} ({number})" if name in titles else name] = None
    return list(titles)
