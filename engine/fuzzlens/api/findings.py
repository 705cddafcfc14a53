"""One finding, as the Python API shows it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fuzzlens.api import notebook
from fuzzlens.pictures import amplified_difference
from fuzzlens.presentation.lineages import lineage_text
from fuzzlens.records import NO_SEED, Finding, Seed, Setup
from fuzzlens.runs import CampaignStore

if TYPE_CHECKING:
    import plotly.graph_objects as go


@dataclass(frozen=True, kw_only=True, repr=False)
class RunFinding(Finding):
    """A finding with its `seed`, which is None for a generated image, and the `setup` of its run."""

    seed: Seed | None
    setup: Setup

    @classmethod
    def of(cls, store: CampaignStore, finding: Finding) -> "RunFinding":
        setup = store.setup()
        assert setup is not None  # it has a finding
        seed = None if finding.seed_id == NO_SEED else store.seed(finding.seed_id)
        return cls(**vars(finding), seed=seed, setup=setup)

    @property
    def seed_image(self) -> np.ndarray | None:
        """The picture that it was made from, uint8 `[H, W, C]`."""
        return self.seed.image if self.seed else None

    @property
    def _mistake(self) -> str:
        return f"{self.setup.class_name(self.label)} read as {self.setup.class_name(self.prediction)}"

    def __repr__(self) -> str:
        return f"<Finding {self.id}: {self._mistake}, {self.verdict}>"

    def _repr_html_(self) -> str:
        pictures = {"Finding": self.image}
        if self.seed:
            difference, gain = amplified_difference(self.image, self.seed.image)
            pictures = {"Seed": self.seed.image, **pictures, f"Difference ×{gain}": difference}
        return notebook.View(
            title=f"Finding {self.id}: {self._mistake}",
            sentences=[f"It is {self.verdict}, and was made by {lineage_text(self.lineage)}."],
            examples=[notebook.Example(pictures)],
            header=("The model's answer", "Probability"),
            rows=[
                [notebook.TableCell(self.setup.class_name(number)), notebook.TableCell(f"{probability:.1%}")]
                for number, probability in self.top
            ],
        ).html()

    def figure(self) -> "go.Figure":
        """A Plotly figure of the model's likeliest classes for the seed and for the finding."""
        from fuzzlens.api import figures

        tops = {"Seed": self.seed.top} if self.seed else {}
        return figures.likeliest_classes({**tops, "Finding": self.top}, self.setup)
