"""What a scorecard and a diff share in Python."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, TypeVar

from fuzzlens.loading.keywords import DataKeywords, ModelKeywords, Mutators, RunKeywords
from fuzzlens.runs.api import ExportFormat, StoredRun
from fuzzlens.sweep.store import SweepStore
from fuzzlens.views import junit
from fuzzlens.views.csv_tables import rows_to_csv
from fuzzlens.views.plotly import as_object, heat_chart
from fuzzlens.views.view import HeatMap

if TYPE_CHECKING:
    import plotly.graph_objects as go

S = TypeVar("S", bound=SweepStore)


class SweepKeywords(RunKeywords, ModelKeywords, DataKeywords, total=False):
    conditions: Mutators
    images: int
    fill: str
    batch_size: int


class SweepRun(StoredRun[S]):
    """A run that puts images through every condition."""

    @property
    def images(self) -> int:
        """How many images have been through every condition."""
        return self.store.last_step()

    @abstractmethod
    def _heat_map(self) -> HeatMap: ...

    @abstractmethod
    def _rows(self) -> list[dict[str, Any]]:
        """All its figures, as the rows of its CSV file."""

    def figure(self) -> "go.Figure":
        """A Plotly heat map of every condition and severity, with the worst first."""
        return as_object(heat_chart(self._heat_map()))

    def formats(self) -> dict[str, ExportFormat]:
        return {
            **super().formats(),
            ".csv": ExportFormat("All figures", lambda: rows_to_csv(self._rows())),
            ".xml": ExportFormat("JUnit, for CI", lambda: junit.to_xml(self.checks())),
        }
