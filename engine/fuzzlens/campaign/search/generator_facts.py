"""What a campaign's account says of its generator."""

from fuzzlens.gan.generator_file import GeneratorMetadata
from fuzzlens.generators.inputs import generator_warnings
from fuzzlens.models import Classifier
from fuzzlens.records import Fact
from fuzzlens.text import plural


def generator_facts(source: str, metadata: GeneratorMetadata, model: Classifier, asked_steps: int | None) -> list[Fact]:
    """The account of a campaign's generator, with these steps of refinement; by default, with its own number."""
    steps = metadata.refinement_steps(asked_steps)
    learnt = f"{source}, which learnt {metadata.settings['data']}"
    if metadata.draws_steered(model, steps):
        facts = [Fact("Generator", f"{learnt} and was steered towards {metadata.settings['model']}.")]
        if mismatch := metadata.mismatch(model):
            facts.append(Fact("Generator", mismatch, doubtful=True))
    else:
        facts = [Fact("Generator", f"{learnt}. Its first stage draws, which was steered towards no model.")]
    if steps:
        facts.append(Fact("Refinement", f"{plural(steps, 'step')} on each image's noise, along the model's gradient."))
    for warning in generator_warnings(source, metadata):
        facts.append(Fact("Training", warning, doubtful=True, about=f"Generator {source}"))
    return facts
