"""A campaign's weaknesses as a table of true classes and mutators, for Live and the report."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from fuzzlens.records import GENERATION, GRADIENT_NOISE, Setup, change_made_by
from fuzzlens.runs import CampaignStore
from fuzzlens.runs.weakness_groups import Discovery

MAX_ROWS = 12


@dataclass(frozen=True)
class MapRow:
    """A true class, with the number of wrong classes that it has turned into under each mutator."""

    label: int
    name: str
    counts: list[int]


@dataclass(frozen=True)
class WeaknessMap:
    """The weaknesses of one mutator each. `titles` are those of the `mutators`, and `caption` says what is left out."""

    mutators: list[str]
    titles: list[str]
    rows: list[MapRow]
    caption: str

    @property
    def largest(self) -> int:
        return max((count for row in self.rows for count in row.counts), default=0)


def weakness_map(store: CampaignStore, setup: Setup, weaknesses: Sequence[Discovery]) -> WeaknessMap:
    single = [weakness for weakness in weaknesses if len(weakness.needs) == 1]
    counts = Counter((weakness.label, weakness.needs[0]) for weakness in single)
    by_label = Counter(weakness.label for weakness in single)
    sentences = ["A row for each true class."]
    if setup.classes <= MAX_ROWS:
        labels = list(range(setup.classes))
    else:
        labels = sorted(label for label, _ in by_label.most_common(MAX_ROWS))
        if len(by_label) > MAX_ROWS:
            sentences = [f"The {MAX_ROWS} true classes with the most, of {len(by_label):,} that have any."]
    combined = len(weaknesses) - len(single)
    if combined:
        sentences.append(f"{combined:,} more {'needs' if combined == 1 else 'need'} several changes together.")

    titles = {mutator.name: mutator.title for mutator in store.settings.mutators}
    titles |= {GRADIENT_NOISE: "Gradient noise", GENERATION: "Generation"}
    changes = list(dict.fromkeys(map(change_made_by, setup.operators)))
    return WeaknessMap(
        mutators=changes,
        titles=[titles.get(name, name) for name in changes],
        rows=[MapRow(label, setup.class_name(label), [counts[label, name] for name in changes]) for label in labels],
        caption=" ".join(sentences),
    )
