"""The bundled campaigns, and any campaign that is saved as TOML."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fuzzlens.campaign.settings import Budget, CampaignSettings, override
from fuzzlens.generators.settings import GeneratorSettings
from fuzzlens.settings import bundled
from fuzzlens.settings.files import PRESETS, preset_names, read_values
from fuzzlens.settings.strategies import STRATEGY_ORDER


@dataclass(frozen=True)
class Preset:
    """A bundled TOML file. Its opening comment describes it, and a PNG of the same name shows its results."""

    name: str
    description: str
    picture: Path
    settings: CampaignSettings

    @property
    def family(self) -> str:
        return self.name.partition("-")[0]

    @property
    def main(self) -> bool:
        """Whether it is a guided strategy's own preset, not a variation, a baseline or a measurement."""
        return self.settings.strategy.guided and self.name.endswith(f"-{self.settings.strategy.name}")


def presets() -> list[Preset]:
    """The bundled presets by family. Within one, the strategies come in their order, and then the measurements."""
    return sorted(map(_read_preset, preset_names()), key=_preset_order)


def _read_preset(name: str) -> Preset:
    first_line = (PRESETS / f"{name}.toml").read_text(encoding="utf-8").partition("\n")[0]
    return Preset(
        name, description=first_line.removeprefix("# "), picture=PRESETS / f"{name}.png", settings=load_campaign(name)
    )


def _preset_order(preset: Preset) -> tuple[int, bool, int]:
    family = list(bundled.FAMILIES).index(preset.family)
    strategy = STRATEGY_ORDER.index(preset.settings.strategy.name)
    return family, preset.settings.budget.coverage_only, strategy


def load_campaign(source: str | None, changes: Mapping[str, Any] | None = None) -> CampaignSettings:
    """The settings in a preset or a file, if any, with `changes` on top. A limit among them is a whole new budget."""
    changes = changes or {}
    budget = {key: value for key, value in changes.items() if key in Budget.model_fields}
    others = {key: value for key, value in changes.items() if key not in budget}
    values = read_values(source) if source else {}
    return CampaignSettings.build(override(values, {**others, "budget": budget} if budget else others))


def fuzzgan_settings(generator: str, training: GeneratorSettings) -> CampaignSettings:
    """A campaign like the FuzzGAN preset, for a generator and the model and data that it was trained on."""
    preset, changes = training.campaign_with(generator)
    return load_campaign(preset, {**changes, "name": ""})


def survey_of(settings: Any, *, can_learn_referee: bool, seconds: float, **more: Any) -> CampaignSettings:
    """A survey of the model, the data and the referee in `settings`. `more` are other settings of the campaign."""
    values = settings.model_and_data if can_learn_referee else override(settings.model_and_data, {"referee": "auto"})
    survey = {"strategy": "survey", "budget": {"seconds": seconds}, "referee_confidence": settings.referee_confidence}
    return CampaignSettings.build({**values, **survey, **more})
