"""A test set beside the training images, as it is stored and shown: the reference coverage, and the gaps."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fuzzlens.campaign.sentences import coverage_text
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.records import Arrays
from fuzzlens.text import plural
from fuzzlens.views.view import Block, Example, Gallery, Picture, Table, Text

CONSTANTS = "training"  # the name under which a run stores it
GAP_IMAGES = 10  # that are listed and shown of each gap
_NAMES = 4


@dataclass(frozen=True)
class ShownGap:
    """A `coverage.gaps.Gap` with `size` training images, of which the first are in `rows`, `names` and `pictures`.

    The rows are those of the profile data.
    """

    layer: str
    size: int
    test_images: int
    expected: float
    score: float
    rows: list[int]
    names: list[str]
    pictures: np.ndarray

    @property
    def sentence(self) -> str:
        found = plural(self.test_images, "test image") if self.test_images else "no test image"
        return (
            f"In {self.layer}, {self.size:,} training images like these lie together with {found}, "
            f"where about {self.expected:.0f} were to be expected."
        )


@dataclass(frozen=True)
class TrainingComparison:
    """What some of the training images reach, and where they lie that the test images do not.

    Attributes:
        reference: the coverage of `reference_images` training images, under the criteria for which that is fair.
        searched: how many training images and how many test images were searched for gaps.
    """

    reference: dict[str, float]
    reference_images: int
    searched: tuple[int, int]
    gaps: list[ShownGap]

    def as_arrays(self) -> Arrays:
        plain = vars(self) | {"gaps": [vars(gap) | {"pictures": None} for gap in self.gaps]}
        pictures = {str(number): gap.pictures for number, gap in enumerate(self.gaps)}
        return {"json": np.frombuffer(json.dumps(plain).encode(), np.uint8), **pictures}

    @classmethod
    def of(cls, store: CampaignStore) -> "TrainingComparison | None":
        """None unless the run only measured coverage, and had profile data."""
        arrays = store.constants(CONSTANTS)
        if not arrays:
            return None
        plain = json.loads(arrays["json"].tobytes())
        gaps = [ShownGap(**gap | {"pictures": arrays[str(number)]}) for number, gap in enumerate(plain["gaps"])]
        return cls(plain["reference"], plain["reference_images"], tuple(plain["searched"]), gaps)

    def as_json(self) -> dict[str, Any]:
        gaps = [
            {"row": row, "layer": gap.layer, "score": gap.score, "group": number}
            for number, gap in enumerate(self.gaps, start=1)
            for row in gap.rows
        ]
        return {"reference": self.reference, "reference_images": self.reference_images, "gaps": gaps}

    def reference_table(self, coverage: Mapping[str, float], cells: Mapping[str, int]) -> Table:
        rows = []
        for spelling, value in coverage.items():
            theirs = coverage_text(spelling, self.reference[spelling], cells)[0] if spelling in self.reference else "–"
            rows.append((spelling, coverage_text(spelling, value, cells)[0], theirs))
        header = ("", "These images", plural(self.reference_images, "training image"))
        caption = ""
        if len(self.reference) < len(coverage):
            caption = "A dash marks a criterion that counts what lies apart from the training images, such as NBC."
        return Table(header, rows, title="Beside the training images", caption=caption)

    def gaps_block(self, *, with_names: bool = False) -> Block:
        """A medium that shows no pictures needs the images' names."""
        train, test = self.searched
        compared = f"{plural(train, 'training image')} were compared with {plural(test, 'test image')}."
        if not self.gaps:
            return Text([f"No gap was found. {compared}"], title="Gaps in the test images")
        examples = []
        for gap in self.gaps:
            text = f"{gap.sentence} They include {', '.join(gap.names[:_NAMES])}." if with_names else gap.sentence
            examples.append(Example([Picture(image) for image in gap.pictures], text=text))
        return Gallery(examples, "strip", title="Gaps in the test images", caption=compared)


def training_blocks(store: CampaignStore) -> list[Block]:
    """What a run that only measured has to show beside its coverage."""
    comparison = TrainingComparison.of(store)
    if comparison is None:
        return []
    return [comparison.reference_table(store.progress().coverage, store.require_setup().cells), comparison.gaps_block()]
