"""The campaign that searches within one cell of a scorecard."""

from typing import Any

import numpy as np

from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.runs import pins
from fuzzlens.scorecards.results import Cell, ScorecardResults
from fuzzlens.settings.conditions import graded_mutator
from fuzzlens.settings.transforms import WarpSettings

_SECONDS = 60
_PASSES_FOR_EACH_SEED = 60
_FEWEST_SEEDS = 16
_MOST_SEEDS = 500
_MILDEST_SEVERITY = 0.25
_DIRECTIONS = np.linspace(0, 1, 8, endpoint=False)


def campaign_for(results: ScorecardResults, cell: Cell) -> CampaignSettings:
    """A minute of the adaptive strategy with the cell's condition alone, at up to the cell's severity."""
    settings = results.store.settings
    pins.require_same_inputs(results.store, settings)
    passes = results.images_by_class.sum() + results.setup.clean_images
    passes_a_second = passes / results.store.last_point()["seconds"]
    seeds = passes_a_second * _SECONDS / _PASSES_FOR_EACH_SEED
    return CampaignSettings.build(
        {
            **settings.model_and_data,
            "name": cell.condition.title + (f" up to severity {cell.severity}" if cell.condition.is_graded else ""),
            **settings.hardware,
            "strategy": "adaptive",
            "mutators": [_mutator_up_to(cell, results.setup.fill)],
            "seeds": int(np.clip(seeds, _FEWEST_SEEDS, _MOST_SEEDS)),
            "budget": {"seconds": _SECONDS},
        }
    )


def _mutator_up_to(cell: Cell, fill: str) -> dict[str, Any]:
    name = cell.condition.name
    mutator = graded_mutator(name)
    if not mutator.has_severity():
        return {"name": name}
    if not issubclass(mutator, WarpSettings):
        return {"name": name, "severity": {"low": _MILDEST_SEVERITY, "high": cell.severity}}
    # A warp has no severity of its own, so each parameter ranges over what it reaches in any direction.
    reached = mutator.parameters_at(np.full(len(_DIRECTIONS), float(cell.severity)), _DIRECTIONS)
    ranges = {key: {"low": round(values.min(), 3), "high": round(values.max(), 3)} for key, values in reached.items()}
    return {"name": name, **ranges, "fill": fill}
