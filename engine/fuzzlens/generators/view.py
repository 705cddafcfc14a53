"""What a generator's training shows."""

from collections.abc import Mapping

from fuzzlens.generators.store import GeneratorStore
from fuzzlens.runs.progress import how_far
from fuzzlens.views.view import Stat, Stats, View


def share(value: float | None) -> str:
    """A share from 0 to 1 as a percentage, or a dash if it was not measured."""
    return "–" if value is None else f"{value:.1%}"


def score_tiles(vitals: Mapping[str, float | None]) -> Stats:
    spread = "–" if vitals["spread"] is None else f"{vitals['spread']:.2f}"
    return Stats(
        [
            Stat("Errors", share(vitals["errors"]), "fool the model in one pass, without refinement"),
            Stat("Label kept", share(vitals["label_kept"]), "of those still show their class"),
            Stat("Spread", spread, "in the narrowest class; real is 1"),
        ]
    )


def generator_view(store: GeneratorStore) -> View:
    report = store.meta("report")
    blocks = [score_tiles(report)] if report else []
    return View(store.settings.title, how_far(store), warnings=store.warnings(), blocks=blocks)
