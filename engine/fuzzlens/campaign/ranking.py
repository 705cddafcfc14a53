"""A campaign's weaknesses, ranked and put into words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from fuzzlens.campaign import weaknesses as campaign_weaknesses
from fuzzlens.campaign.lineages import general_cause, strength_of
from fuzzlens.campaign.selection import Selection
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.campaign.weaknesses import SeedsTried, WeaknessGroup, counted_verdicts
from fuzzlens.records import NO_SEED, Finding, Setup
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.text import plural

RANKING = (
    "Ranked by how mild the change is and how many seeds it breaks. "
    "One that repeats the mutator, the classes or the picture of those before it moves down."
)
COLUMNS = (
    *("needs", "label", "prediction", "label_name", "prediction_name", "severity"),
    *("seeds", "seeds_tried", "edge_seeds", "findings", "finding", "sentence"),
)
# What is left of a weakness's weight for each one before it that has the same...
_SAME_MUTATORS = 0.3
_SAME_LABEL = 0.7
_SAME_CLASS_PAIR = 0.5
_SAME_SEED = 1e-4  # so that one image which fails under anything cannot fill the first screen


@dataclass(frozen=True)
class DescribedWeakness:
    """A weakness in words, with its mildest example.

    Attributes:
        title: its mutators and its two classes, as in `Fog: 3 → 8`.
        seeds_tried: the denominator of `group.seeds`.
    """

    group: WeaknessGroup
    title: str
    sentence: str
    seeds_tried: int
    example: Finding

    @property
    def is_on_edge(self) -> bool:
        """Whether the model was unsure of every one of its seeds already."""
        return 0 < self.group.seeds == self.group.edge_seeds


def ranked(groups: Sequence[WeaknessGroup]) -> Iterator[WeaknessGroup]:
    """The groups in the order that `RANKING` describes. Each costs a pass over all, so take only those needed."""
    # Logarithms, because thousands of discounts would round a weight to zero.
    scores = np.log([group.weight for group in groups])
    _, mutators = np.unique([" ".join(group.needs) for group in groups], return_inverse=True)
    labels = np.array([group.label for group in groups])
    predictions = np.array([group.prediction for group in groups])
    seeds = np.array([group.example_seed for group in groups])
    for _ in groups:
        best = int(scores.argmax())
        yield groups[best]
        has_same_label = labels == labels[best]
        scores[best] = -np.inf
        scores[mutators == mutators[best]] += np.log(_SAME_MUTATORS)
        scores[has_same_label] += np.log(_SAME_LABEL)
        scores[has_same_label & (predictions == predictions[best])] += np.log(_SAME_CLASS_PAIR)
        scores[seeds == seeds[best]] += np.log(_SAME_SEED)


def describe(
    store: CampaignStore, setup: Setup, groups: Sequence[WeaknessGroup], *, limit: int | None = None, offset: int = 0
) -> list[DescribedWeakness]:
    """Up to `limit` of the groups in their ranked order, after the first `offset`."""
    tried = SeedsTried(store, setup)
    findings = store.findings
    described = []
    for group in islice(ranked(groups), offset, None if limit is None else offset + limit):
        example = findings.get(group.example)
        assert example is not None  # findings are never removed
        seeds_tried = tried.of(group)
        weakness = DescribedWeakness(
            group=group,
            title=_title(group, setup),
            sentence=_sentence(group, example, seeds_tried, setup, store.settings.mutators),
            seeds_tried=seeds_tried,
            example=example,
        )
        described.append(weakness)
    return described


def of_campaign(store: CampaignStore, setup: Setup, limit: int | None = None) -> list[DescribedWeakness]:
    """A campaign's first `limit` weaknesses, or all of them."""
    counted = Selection(verdicts=counted_verdicts(setup))
    return describe(store, setup, campaign_weaknesses.groups(store, setup, counted), limit=limit)


def table_rows(store: CampaignStore) -> list[dict[str, Any]]:
    """Every weakness of a campaign, ranked, with a value for each of `COLUMNS`."""
    setup = store.setup()
    if setup is None:
        return []
    return [
        {
            "needs": " ".join(weakness.group.needs),
            "label": weakness.group.label,
            "prediction": weakness.group.prediction,
            "label_name": setup.class_name(weakness.group.label),
            "prediction_name": setup.class_name(weakness.group.prediction),
            "severity": weakness.example.severity,
            "seeds": weakness.group.seeds,
            "seeds_tried": weakness.seeds_tried,
            "edge_seeds": weakness.group.edge_seeds,
            "findings": weakness.group.findings,
            "finding": weakness.example.id,
            "sentence": weakness.sentence,
        }
        for weakness in of_campaign(store, setup)
    ]


def pictures(store: CampaignStore, weakness: DescribedWeakness) -> dict[str, np.ndarray]:
    """By their captions: the seed and the mildest failure, and the strongest failure if that is another."""
    example = weakness.example
    if example.seed_id == NO_SEED:
        return {f"Finding {example.id}": example.image}
    found = {
        f"Seed {example.seed_id}": store.seed(example.seed_id).image,
        f"The mildest, finding {example.id}": example.image,
    }
    strongest = campaign_weaknesses.strongest(store, weakness.group, example.verdict)
    if strongest and strongest.id != example.id:
        found[f"The strongest, finding {strongest.id}"] = strongest.image
    return found


def _title(group: WeaknessGroup, setup: Setup) -> str:
    classes = f"{setup.class_name(group.label)} → {setup.class_name(group.prediction)}"
    if not setup.seeds:
        return classes
    members = MutatorSettings.members
    titles = [members[name].title if name in members else name.replace("_", " ").capitalize() for name in group.needs]
    return f"{' + '.join(titles)}: {classes}"


def _sentence(
    group: WeaknessGroup, example: Finding, seeds_tried: int, setup: Setup, mutators: Sequence[MutatorSettings]
) -> str:
    true_class = setup.class_name(group.label)
    wrong_class = setup.class_name(group.prediction)
    if example.seed_id == NO_SEED:
        return f"Generated images of {true_class} are read as {wrong_class} in {plural(group.findings, 'finding')}."
    mistake = f"{true_class} turns into {wrong_class} under {_change(group, example, setup, mutators)}"
    return f"{mistake}, on {group.seeds:,} of {plural(seeds_tried, 'seed')} tried.{_edge_sentence(group)}"


def _change(group: WeaknessGroup, example: Finding, setup: Setup, mutators: Sequence[MutatorSettings]) -> str:
    """What the example needs, with its strength."""
    links = example.needed_links
    if len(example.lineage) > 1 and not example.needed:
        return f"a chain of changes that ends with {general_cause(links[0])}"
    if len(links) == 1:
        # The other seeds may have needed more than the mildest did.
        extent = "from {} upwards" if group.seeds > 1 else "at {}"
        return f"{general_cause(links[0])}, {extent.format(_strength(example, setup, mutators))}"
    if len(links) > 2:
        causes = dict.fromkeys(map(general_cause, links))
        return f"{len(links)} changes together ({', '.join(causes)})"
    parts = [f"{general_cause(link)} ({strength_of(link)})".removesuffix(" ()") for link in links]
    return f"{' and '.join(parts)} together, but neither alone"


def _strength(example: Finding, setup: Setup, mutators: Sequence[MutatorSettings]) -> str:
    (link,) = example.needed_links
    return strength_of(link, setup.image_shape, mutators) or f"an L2 distance of {example.change:.2g}"


def _edge_sentence(group: WeaknessGroup) -> str:
    if not group.edge_seeds:
        return ""
    if group.edge_seeds == group.seeds:
        return " That seed was on the edge already." if group.seeds == 1 else " All were on the edge already."
    return f" {group.edge_seeds:,} of them {'was' if group.edge_seeds == 1 else 'were'} on the edge already."
