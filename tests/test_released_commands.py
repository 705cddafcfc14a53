"""The commands, flags, components and presets that were released. Any may be added, and none may go."""

import json

import pytest

from fuzzlens.settings import files
from fuzzlens.settings.constraints import ConstraintSettings
from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.settings.strategies import StrategySettings
from tests.helpers import FIXTURES, command_line

RELEASED = json.loads((FIXTURES / "released-commands.json").read_text())


@pytest.mark.parametrize("words", RELEASED["commands"])
def test_every_command_keeps_its_flags(words):
    command = command_line()
    for word in words.split()[1:]:
        command = command.commands[word]
    flags = {spelling for parameter in command.params for spelling in parameter.opts}
    assert set(RELEASED["commands"][words].split()) <= flags


def test_every_component_keeps_its_parameters_in_their_order():
    families = (ConstraintSettings, CriterionSettings, MutatorSettings, StrategySettings)
    members = {f"{family.family} {name}": member for family in families for name, member in family.members.items()}
    for component, text in RELEASED["components"].items():
        parameters = text.split()
        assert list(members[component].model_fields)[: len(parameters)] == parameters


def test_every_preset_keeps_its_name():
    assert set(RELEASED["presets"]) <= set(files.preset_names())
