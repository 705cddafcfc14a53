"""The store of a scorecard."""

from collections.abc import Sequence

import numpy as np

from fuzzlens.scorecards.entries import TrafficShare, read_traffic
from fuzzlens.scorecards.settings import ScorecardSettings
from fuzzlens.sweep.store import SweepSetup, SweepStore


class ScorecardStore(SweepStore):
    """The store of a scorecard."""

    kind = "scorecard"
    settings_class = ScorecardSettings
    settings: ScorecardSettings
    is_evidence = True
    python_opener = "open_scorecard"

    def setup(self) -> SweepSetup | None:
        """None until the first commit."""
        plain = self.meta("setup")
        return SweepSetup.from_plain(plain) if plain else None

    def traffic(self) -> list[TrafficShare]:
        """The traffic that was saved last, or else the one that the run was started with."""
        saved = self.meta("traffic")
        entries = self.settings.traffic if saved is None else saved
        return read_traffic(entries, self.settings.conditions)

    def set_traffic(self, entries: Sequence[str]) -> None:
        read_traffic(entries, self.settings.conditions)
        self.set_meta(traffic=list(entries))

    def clean_images(self, rows: Sequence[int], shape: tuple[int, int, int]) -> np.ndarray:
        """The kept images of these rows, uint8 `[N, H, W, C]`."""
        images = [np.frombuffer(pixels, np.uint8) for pixels in self._kept_images(rows)]
        return np.array(images, np.uint8).reshape(-1, *shape)
