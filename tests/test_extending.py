"""Users' own components. Each is defined in a process of its own, since defining one registers it for good."""

import re

import pytest

from benchmarks import ROOT
from tests import forks
from tests.helpers import cli_json

RECIPES = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "extending.md").read_text(encoding="utf-8"), re.DOTALL)

RELEASED_RECIPES = '''
from typing import Annotated

import fuzzlens
from fuzzlens.coverage.base import CellCriterion
from fuzzlens.mutators import Mutator
from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.settings.numbers import Draw, Drawn, Range
from fuzzlens.settings.strategies import GradientSettings, StrategySettings
from fuzzlens.strategies import Operator, Workbench
from fuzzlens.strategies.mutation import MutationSearch
from fuzzlens.strategies.walks import Walks, draw_columns


class GammaSettings(MutatorSettings):
    """Bends the tone curve."""

    name, title, kind = "gamma", "Gamma", "pixel"
    neutral = {"power": 1}
    power: Annotated[Drawn, Draw(0.1, 10, slider=(0.3, 3))] = Range(0.8, 1.25)
    """Above 1 darkens."""


class Gamma(Mutator, settings=GammaSettings):
    def apply(self, x, parameters, target):
        return x ** parameters["power"]


class PositiveSettings(CriterionSettings):
    name, title = "positive", "Positive"


class Positive(CellCriterion, settings=PositiveSettings):
    def __init__(self, settings, space):
        super().__init__(settings, space, space.size)

    def update(self, reading, counted):
        return self._claim_mask(reading.neurons > 0, counted)

    def objective(self, reading, targets):
        return reading.neurons.gather(1, targets)


class SeedsOnlySettings(StrategySettings):
    name, title = "seeds-only", "Seeds only"


class SeedsOnly(MutationSearch, settings=SeedsOnlySettings):
    def __init__(self, settings, bench: Workbench):
        super().__init__(bench=bench, mutants=1, depth=1)

    def select(self, rng, count):
        return rng.integers(len(self.bench.seeds), size=count)

    def keep(self, rng, rows, outcome):
        return rows[:0]


class DescentSettings(GradientSettings):
    name, title = "descent", "Descent"


class Descent(Walks, settings=DescentSettings):
    def __init__(self, settings, bench):
        super().__init__(settings, bench, targets=1, parameters=1)
        self.operators = [Operator("descent", ["steps"])]

    def take_up(self, rng, walks):
        self.bench.send(walks)

    def choose_neurons(self, rng, reading):
        return draw_columns(self.bench, rng, self.bench.uncovered().expand_as(reading.neurons), 1)

    def wrongness(self, pixels, reading, labels, fresh):
        return -reading.logits.gather(1, labels[:, None])[:, 0]

    def move(self, rng, position, direction):
        return (position + 0.05 * direction.sign()).clamp(0, 1)

    def observe(self, rng, proposal, outcome):
        self.next_seeds(rng, self.spent(outcome, 3).nonzero()[0])


for strategy in ("seeds-only", "descent"):
    options = {"mutators": ["gamma", "translate"], "guide": "positive", "seeds": 100, "batch_size": 100, "inputs": 1000}
    fuzzlens.fuzz("lenet1", "mnist:test", strategy=strategy, **options)
'''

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


def test_components_written_for_the_first_release_still_work(tmp_path):
    run_program(RELEASED_RECIPES, tmp_path)
    runs = cli_json("runs")["runs"]
    assert [run["strategy"] for run in runs] == ["descent", "seeds-only"]
    for run in runs:
        assert run["findings"] > 0
        assert 0 < run["coverage"]["positive"] <= 1


def test_a_users_mutator_takes_the_place_of_the_built_in_of_its_name_even_among_the_defaults(tmp_path):
    run_program(SAME_NAME_AS_A_BUILT_IN, tmp_path)
