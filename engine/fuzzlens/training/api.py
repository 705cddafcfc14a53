"""What the runs that leave weights share in Python and on the command line."""

import os
from pathlib import Path
from typing import Any, TypeVar

from fuzzlens.errors import SettingsError
from fuzzlens.records import RunState
from fuzzlens.runs.api import ExportFormat, StoredRun
from fuzzlens.runs.saving import expand_home
from fuzzlens.training.store import TrainingStore, require_product

S = TypeVar("S", bound=TrainingStore)
_WEIGHTS = ".safetensors"


class TrainingRun(StoredRun[S]):
    @property
    def warnings(self) -> list[str]:
        return self.store.warnings()

    @property
    def listing(self) -> dict[str, Any]:
        has_product = self.state in (RunState.FINISHED, RunState.STOPPED) and self.store.product.exists()
        product = str(self.store.product) if has_product else None
        return {**super().listing, "report": self.store.meta("report"), "product": product}

    @property
    def weights(self) -> Path:
        """The safetensors file of the trained weights."""
        require_product(self.store)
        return self.store.product

    def formats(self) -> dict[str, ExportFormat]:
        return {**super().formats(), _WEIGHTS: ExportFormat("Weights", lambda: self.weights.read_bytes())}

    def save(self, path: Path, verdict: str | None = None) -> str:
        """Weights never replace a file, as that might be the original model."""
        if path.suffix.lower() == _WEIGHTS and os.path.lexists(expand_home(path)):
            raise SettingsError(f"Cannot write {path}: File exists. Choose another name.")
        return super().save(path, verdict)
