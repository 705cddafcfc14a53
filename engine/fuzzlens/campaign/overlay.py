"""What differs between campaigns that are laid over each other, and when that makes their curves unfair."""

from collections.abc import Sequence
from typing import Any

from fuzzlens.campaign.settings import Budget, CampaignSettings
from fuzzlens.settings.components import Component
from fuzzlens.settings.numbers import spell

_CAVEATS = {
    "counted": "They count different inputs towards coverage, so their coverage does not compare.",
    "layers": "They read different neurons, so their coverage does not compare.",
    "model": "They test different models, so coverage is over different neurons.",
    "weights": "They test different weights.",
    "data": "They start from different images.",
    "profile_data": "They profile different data, so KMNC, NBC, SNAC and surprise have different yardsticks.",
    "seeds": "They start from different numbers of seeds, and more seeds allow more findings.",
    "referee": "They have different referees, so their confirmed findings do not compare.",
    "referee_confidence": "Their referees need different confidence, so their confirmed findings do not compare.",
}


def differences(campaigns: Sequence[CampaignSettings]) -> dict[str, list[str]]:
    """Each setting that is not the same in all the campaigns, with its value in each of them as text."""
    in_effect = [_settings_in_effect(settings) for settings in campaigns]
    differing = {}
    for key in in_effect[0]:
        values = [settings[key] for settings in in_effect]
        if len(set(values)) > 1:
            differing[key] = _without_shared_items(values)
    return differing


def caveats(campaigns: Sequence[CampaignSettings]) -> list[str]:
    """A sentence for each difference that makes it unfair to compare the campaigns."""
    differing = differences(campaigns)
    return [sentence for key, sentence in _CAVEATS.items() if key in differing]


def _settings_in_effect(settings: CampaignSettings) -> dict[str, tuple[str, ...]]:
    """Each setting's items as text, with `auto` resolved and with what the strategy ignores left empty."""
    values = {key: value for key, value in settings if key != "name"}
    values |= {
        "referee": settings.referee_source,
        "profile_data": settings.profile_source,
        "peers": settings.peer_sources,
        "generator": settings.generator_source,
        "mutators": settings.mutators if settings.strategy.mutates else None,
        "guide": settings.guide if settings.strategy.guided else None,
        "seeds": None if settings.strategy.generates else settings.seeds,
        "criteria": tuple(sorted(criterion.spelling for criterion in settings.tracked)),
    }
    return {key: _item_texts(value) for key, value in values.items()}


def _item_texts(value: Any) -> tuple[str, ...]:
    if value is None:
        return ()
    if isinstance(value, Budget):
        return tuple(f"{limit:,.12g} {unit}" for unit, limit in value if limit is not None)
    items = value if isinstance(value, tuple) else (value,)
    return tuple(item.spelling if isinstance(item, Component) else spell(item) for item in items)


def _without_shared_items(values: list[tuple[str, ...]]) -> list[str]:
    """Each campaign's items as one text, with an ellipsis in place of those that all the campaigns have."""
    shared = set(values[0]).intersection(*values)
    texts = []
    for items in values:
        shown = [item for item in items if item not in shared]
        if shared:
            shown.insert(0, "…")
        texts.append(", ".join(shown) or "–")
    return texts
