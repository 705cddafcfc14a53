"""What differs between campaigns that are laid over each other, and when that makes their curves unfair."""

from collections.abc import Sequence
from typing import Any

from fuzzlens.settings import Budget, CampaignSettings
from fuzzlens.settings.base import Component
from fuzzlens.settings.numbers import spell

_CAVEATS = {
    "counted": "They count different inputs towards coverage, so their coverage does not compare.",
    "layers": "They read different neurons, so their coverage does not compare.",
    "model": "They test different models, so coverage is over different neurons.",
    "weights": "They test different weights.",
    "profile_data": "They profile different data, so KMNC, NBC, SNAC and surprise have different yardsticks.",
    "seeds": "They start from different numbers of seeds, and more seeds allow more findings.",
    "referee": "They have different referees, so their confirmed findings do not compare.",
    "referee_confidence": "Their referees need different confidence, so their confirmed findings do not compare.",
}


def differences(campaigns: Sequence[CampaignSettings]) -> dict[str, list[str]]:
    """Each setting that is not the same in all, with its value in each."""
    tables = [_in_effect(settings) for settings in campaigns]
    columns = {key: [table[key] for table in tables] for key in tables[0]}
    return {key: _only_unshared(values) for key, values in columns.items() if len(set(values)) > 1}


def caveats(campaigns: Sequence[CampaignSettings]) -> list[str]:
    return [text for key, text in _CAVEATS.items() if key in differences(campaigns)]


def _in_effect(settings: CampaignSettings) -> dict[str, tuple[str, ...]]:
    """With `auto` resolved, and with what the strategy ignores left empty."""
    values = {key: value for key, value in settings if key != "name"} | {
        "referee": settings.referee_source,
        "profile_data": settings.profile_source,
        "peers": settings.peer_sources,
        "generator": settings.generator_source,
        "mutators": settings.mutators if settings.strategy.mutates else None,
        "guide": settings.guide if settings.strategy.guided else None,
        "seeds": None if settings.strategy.generates else settings.seeds,
        "criteria": tuple(sorted(each.spelling for each in settings.tracked)),
    }
    return {key: _texts(value) for key, value in values.items()}


def _texts(value: Any) -> tuple[str, ...]:
    if isinstance(value, Budget):
        return tuple(f"{limit:,.12g} {unit}" for unit, limit in value if limit is not None)
    items = () if value is None else value if isinstance(value, tuple) else (value,)
    return tuple(item.spelling if isinstance(item, Component) else spell(item) for item in items)


def _only_unshared(values: list[tuple[str, ...]]) -> list[str]:
    """Lists are shortened by the items that all of them hold."""
    shared = set(values[0]).intersection(*values)
    return [", ".join(["…"] * bool(shared) + [item for item in each if item not in shared]) or "–" for each in values]
