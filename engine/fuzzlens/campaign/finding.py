"""One finding, as the Python API shows it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fuzzlens.campaign.view import finding_example
from fuzzlens.records import Finding, Seed, Setup
from fuzzlens.views.html import for_notebook
from fuzzlens.views.plotly import as_object, bar_chart
from fuzzlens.views.view import Gallery, Table, View

if TYPE_CHECKING:
    import plotly.graph_objects as go


@dataclass(frozen=True, kw_only=True, repr=False)
class RunFinding(Finding):
    """A finding with its `seed`, which is None for a generated image, and the `setup` of its run."""

    seed: Seed | None
    setup: Setup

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
        pictures = Gallery([finding_example(self, self.seed, self.setup)], "strip")
        rows = [(self.setup.class_name(number), f"{probability:.1%}") for number, probability in self.top]
        answers = Table(("The model's answer", "Probability"), rows)
        return for_notebook(View(f"Finding {self.id}: {self._mistake}", blocks=[pictures, answers]))

    def figure(self) -> "go.Figure":
        """A Plotly figure of the model's likeliest classes for the seed and for the finding."""
        tops = {"Seed": self.seed.top} if self.seed else {}
        tops["Finding"] = self.top
        shares = {name: {self.setup.class_name(number): share for number, share in top} for name, top in tops.items()}
        return as_object(bar_chart(shares, "Probability"))
