"""Settings as TOML: the user's files and the bundled presets."""

import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w

from fuzzlens.errors import SettingsError
from fuzzlens.paths import ASSETS
from fuzzlens.settings import bundled
from fuzzlens.settings.base import RunSettings, unknown
from fuzzlens.settings.campaign import CampaignSettings
from fuzzlens.settings.generator import GeneratorSettings
from fuzzlens.settings.model_and_data import OF_MODEL
from fuzzlens.settings.strategies import StrategySettings
from fuzzlens.text import decode

PRESETS, STUDIES = ASSETS / "presets", ASSETS / "studies"
MAX_BYTES = 1_000_000
DATA_KEYS = ("data", "profile_data")
MODEL_KEYS = ("model", "referee", "peers", "models")
FILE_KEYS = ("weights", "referee_weights", "classes", "generator", "reuse")


def preset_names(folder: Path = PRESETS) -> list[str]:
    return sorted(path.stem for path in folder.glob("*.toml"))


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
    """By family, then in the order of their strategies: our own first and the baselines last; then measurements."""
    families, strategies = list(bundled.FAMILIES), list(StrategySettings.members)

    def read(name: str) -> Preset:
        comment = (PRESETS / f"{name}.toml").read_text(encoding="utf-8").partition("\n")[0]
        return Preset(name, comment.removeprefix("# "), PRESETS / f"{name}.png", load(name))

    def place(preset: Preset) -> tuple[int, bool, int]:
        settings = preset.settings
        return families.index(preset.family), settings.budget.coverage_only, strategies.index(settings.strategy.name)

    return sorted(map(read, preset_names()), key=place)


def to_toml(settings: RunSettings) -> str:
    return tomli_w.dumps(settings.plain())


def parse_toml(content: bytes, origin: str) -> dict[str, Any]:
    """The unvalidated values in a settings file, in whichever encoding an editor saved it."""
    if len(content) > MAX_BYTES:
        raise SettingsError(f"{origin} is over 1 MB, too large for a settings file. Choose a saved .toml file.")
    try:
        return tomllib.loads(decode(content))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SettingsError(
            f"{origin} is not valid TOML: {error}. Text needs quotes, and a Windows path single quotes."
        ) from None


def read_values(source: str, folder: Path = PRESETS) -> dict[str, Any]:
    """The values of a preset in `folder`, or of a TOML file whose relative paths may start from its own folder."""
    path = folder / f"{source}.toml" if source in preset_names(folder) else Path(source).expanduser()
    if not path.is_file():
        if path.suffix.lower() == ".toml":
            raise SettingsError(f"The settings file {source} does not exist. Check the path.")
        raise SettingsError(f"{unknown('preset', source, preset_names(folder))} Or give a .toml file.")
    try:
        with path.open("rb") as file:
            return anchor_paths(parse_toml(file.read(MAX_BYTES + 1), source), path.parent)
    except OSError as error:
        raise SettingsError(f"Cannot read {source}: {error.strerror}. Check its permissions.") from None


def load(source: str) -> CampaignSettings:
    return CampaignSettings.build(read_values(source))


def fuzzgan_settings(generator: str, training: GeneratorSettings) -> CampaignSettings:
    """A campaign like the FuzzGAN preset, for a generator and the model and data that it was trained on."""
    own = {**training.model_and_data, "profile_data": training.data, "generator": generator, "name": ""}
    return CampaignSettings.build({**read_values("mnist-fuzzgan"), **own})


def override(values: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`values` with `changes` on top. A budget is replaced whole, and what describes a model, data, a referee or a
    strategy leaves with it."""
    belongings = {"model": OF_MODEL, "data": ("mapping",), "referee": ("referee_weights",)}
    replaced = (key for key in belongings if changes.get(key, values.get(key)) != values.get(key))
    dropped = {each for key in replaced for each in belongings[key]}
    if "strategy" in changes and _strategy_name(changes) != _strategy_name(values):
        dropped |= {"name", "peers"}
    return {**{key: value for key, value in values.items() if key not in dropped}, **changes}


def _strategy_name(values: Mapping[str, Any]) -> str:
    return StrategySettings.parse(values.get("strategy", CampaignSettings.model_fields["strategy"].default)).name


def anchor_paths(values: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Make absolute each source that names a file from `folder`, so that a run can resume from anywhere."""
    sources = (*DATA_KEYS, *MODEL_KEYS, *FILE_KEYS)
    return {key: _anchor(key, value, folder) if key in sources else value for key, value in values.items()}


def _anchor(key: str, source: Any, folder: Path) -> Any:
    if isinstance(source, list | tuple) and key in MODEL_KEYS:
        return [_anchor(key, each, folder) for each in source]
    if not isinstance(source, str) or not source:
        return source
    name, suffix = re.fullmatch(r"(.*?)((?<=\.py):\w+|:(?:train|test|val))?", source, re.DOTALL).groups("")  # type: ignore[union-attr]
    path = folder / os.path.expanduser(name)  # noqa: PTH111 (pathlib's raises for an unknown user)
    is_folder = key in DATA_KEYS and source not in bundled.DATA and os.path.isdir(path)  # noqa: PTH112
    is_file = ("." in name or key not in MODEL_KEYS) and os.path.isfile(path)  # noqa: PTH113 (pathlib's raise for an over-long name)
    return f"{path.absolute()}{suffix}" if is_folder or is_file else source
