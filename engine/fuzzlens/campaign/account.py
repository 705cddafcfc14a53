"""The parts of a run's account that describe the models, generators and images beside those under test."""

from fuzzlens.data import ImageSet
from fuzzlens.gan.generator_file import GeneratorMetadata
from fuzzlens.models import Classifier
from fuzzlens.records import Fact, facts_about
from fuzzlens.runs import GeneratorStore, list_runs, locate_generator
from fuzzlens.text import plural

REFEREE_TOPICS = ("Referee", "Referee data", "Calibration")
NO_REFEREE = Fact("Referee", "None, so nothing checks that an image still shows its label.")


def model_facts(role: str, model: Classifier, purpose: str) -> list[Fact]:
    """A fact that names a referee or a peer and says what it does, and then that model's own account."""
    name = model.network.name
    return [Fact(role, f"{name}, which {purpose}."), *facts_about(f"{role} {name}", model.facts)]


def data_facts(data: ImageSet) -> list[Fact]:
    """The account of an image set that is not the data of a `ModelUnderTest`."""
    return [*data.facts, *(Fact("Data", note, doubtful=True) for note in data.notes)]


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


def generator_warnings(source: str, metadata: GeneratorMetadata) -> list[str]:
    """What a generator's training warned of. A file of the first release does not say, but its training does."""
    if metadata.warnings:
        return metadata.warnings
    file = locate_generator(source)
    for store in list_runs(GeneratorStore):
        if store.product == file:
            return store.meta("setup")["warnings"] + store.diagnosis()
    return []
