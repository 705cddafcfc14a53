"""Settings as TOML: the user's files and the bundled presets."""

import codecs
import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w

from fuzzlens.errors import SettingsError
from fuzzlens.paths import ASSETS
from fuzzlens.settings.base import RunSettings, unknown
from fuzzlens.settings.campaign import CampaignSettings
from fuzzlens.settings.generator import GeneratorSettings
from fuzzlens.settings.strategies import StrategySettings

PRESETS, STUDIES = ASSETS / "presets", ASSETS / "studies"
MAX_BYTES = 1_000_000
_SOURCES = ("model", "weights", "data", "profile_data", "referee", "generator", "reuse", "peers", "models")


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
    def main(self) -> bool:
        """Whether it is a guided strategy's own preset, not a variation, a baseline or a measurement."""
        return self.settings.strategy.guided and self.name.endswith(f"-{self.settings.strategy.name}")


def presets() -> list[Preset]:
    """In the order of their strategies: our own first and the baselines last; then measurements."""
    strategies = list(StrategySettings.members)

    def read(name: str) -> Preset:
        comment = (PRESETS / f"{name}.toml").read_text(encoding="utf-8").partition("\n")[0]
        return Preset(name, comment.removeprefix("# "), PRESETS / f"{name}.png", load(name))

    def place(preset: Preset) -> tuple[bool, int]:
        return preset.settings.budget.coverage_only, strategies.index(preset.settings.strategy.name)

    return sorted(map(read, preset_names()), key=place)


def to_toml(settings: RunSettings) -> str:
    return tomli_w.dumps(settings.plain())


def parse_toml(content: bytes, origin: str) -> dict[str, Any]:
    """The unvalidated values in a settings file, in whichever encoding an editor saved it."""
    if len(content) > MAX_BYTES:
        raise SettingsError(f"{origin} is over 1 MB, too large for a settings file. Choose a saved .toml file.")
    try:
        return tomllib.loads(_decode(content))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise SettingsError(
            f"{origin} is not valid TOML: {error}. Text needs quotes, and a Windows path single quotes."
        ) from None


def _decode(content: bytes) -> str:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = content.decode("utf-16")
    else:
        try:
            text = content.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = content.decode("cp1252")
    return text.replace("\r\n", "\n").replace("\r", "\n")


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
    sources = {key: getattr(training, key) for key in ("model", "weights", "data", "referee")}
    own = {**sources, "profile_data": training.data, "generator": generator, "name": ""}
    return CampaignSettings.build({**read_values("mnist-fuzzgan"), **own})


def override(values: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`values` with `changes` on top. A budget is replaced whole; weights leave with their model, and a name and
    peers with their strategy."""
    dropped = set()
    if changes.get("model", values.get("model")) != values.get("model"):
        dropped.add("weights")
    if "strategy" in changes and _strategy_name(changes) != _strategy_name(values):
        dropped |= {"name", "peers"}
    return {**{key: value for key, value in values.items() if key not in dropped}, **changes}


def _strategy_name(values: Mapping[str, Any]) -> str:
    return StrategySettings.parse(values.get("strategy", CampaignSettings.model_fields["strategy"].default)).name


def anchor_paths(values: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Make absolute each source that names a file from `folder`, so that a run can resume from anywhere."""
    return {key: _anchor(value, folder) if key in _SOURCES else value for key, value in values.items()}


def _anchor(source: Any, folder: Path) -> Any:
    if isinstance(source, list | tuple):
        return [_anchor(each, folder) for each in source]
    if not isinstance(source, str):
        return source
    file, marker, builder = source.rpartition(".py:")
    name, suffix = (f"{file}.py", f":{builder}") if marker else (source, "")
    path = folder / os.path.expanduser(name)  # noqa: PTH111 (pathlib's raises for an unknown user)
    found = "." in name and os.path.isfile(path)  # noqa: PTH113 (pathlib's raises for an over-long name)
    return f"{path.absolute()}{suffix}" if found else source
