"""Users' own components. Each is defined in a process of its own, since defining one registers it for good."""

import re

import pytest

from benchmarks import ROOT
from tests import forks
from tests.helpers import cli_json

RECIPES = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "extending.md").read_text(encoding="utf-8"), re.DOTALL)


SAME_NAME_AS_A_BUILT_IN = """
import fuzzlens
from fuzzlens.mutators import Mutator
from fuzzlens.settings.mutators import MutatorSettings


class NegativeSettings(MutatorSettings):
    name, title, kind = "blur", "Negative", "pixel"


class Negative(Mutator, settings=NegativeSettings):
    def apply(self, x, parameters, target):
        return 1 - x


yields = fuzzlens.fuzz("lenet1", "mnist:test", inputs=500).mutators.set_index("mutator")
assert yields.invalid["blur"] == yields.inputs["blur"] > 0
"""


def run_program(code, tmp_path):
    path = tmp_path / "program.py"  # pydantic reads a field's description from its source file
    path.write_text(code, encoding="utf-8")
    process = forks.fork(forks.program, str(path))
    process.join()
    assert process.exitcode == 0


@pytest.mark.parametrize("recipe", RECIPES, ids=["function", "mutator", "criterion", "strategy"])
def test_each_recipe_in_the_manual_runs_as_printed(recipe, tmp_path):
    run_program(recipe, tmp_path)
    run = cli_json("runs")["runs"][0]
    assert run["inputs"] == 1000
    assert run["findings"] > 0


def test_a_users_mutator_takes_the_place_of_the_built_in_of_its_name_even_among_the_defaults(tmp_path):
    run_program(SAME_NAME_AS_A_BUILT_IN, tmp_path)
