"""The account of what a generator is trained on and measured against."""

from fuzzlens.campaign import account
from fuzzlens.records import Fact
from fuzzlens.training.inputs import GeneratorInputs


def training_facts(inputs: GeneratorInputs) -> list[Fact]:
    facts = [*inputs.model.facts, *account.data_facts(inputs.data)]
    if inputs.referee:
        facts += account.model_facts("Referee", inputs.referee, "measures how many images keep their label")
    return facts
