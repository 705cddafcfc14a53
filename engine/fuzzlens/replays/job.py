"""Showing a suite's pictures to a model."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from fuzzlens.errors import refusing_exit
from fuzzlens.library import model_title, title
from fuzzlens.messages import Fix, Message
from fuzzlens.models import Classifier, Network
from fuzzlens.models.devices import pick_device
from fuzzlens.models.loading import ModelSpec
from fuzzlens.models.network import Origin
from fuzzlens.models.pixels import to_device
from fuzzlens.progress import ProgressCallback, silent
from fuzzlens.records import Fact
from fuzzlens.replays.classes import match_labels
from fuzzlens.replays.masking import masked_cases
from fuzzlens.replays.results import CaseOutcome, ReplayResults
from fuzzlens.replays.settings import ReplaySettings
from fuzzlens.settings.data_options import read_mapping
from fuzzlens.settings.model_options import split_weights
from fuzzlens.settings.run import IN_MEMORY
from fuzzlens.suites.file import Suite
from fuzzlens.suites.manifest import OF_FEEDING, Case
from fuzzlens.text import plural

_TRIAL_IMAGES = 8


@refusing_exit()
def replay_suite(
    suite: Suite, settings: ReplaySettings, given: Network | None = None, on_progress: ProgressCallback = silent
) -> ReplayResults:
    """Ask a model about every case and every seed. `given` is a Python caller's network."""
    name = model_title(settings.model, settings.weights)
    network = ModelSpec(settings.model, dict(settings), given, inherited=_inherited(suite, settings)).load_network()
    if not suite.manifest.cases:
        return ReplayResults(suite, name, [], _suite_facts(suite))
    sample = np.stack([suite.pictures.of_case(case) for case in suite.manifest.cases[:_TRIAL_IMAGES]])
    model = _open(network, suite, sample, settings)
    matching = match_labels(suite, model.classes, model.network.classes, read_mapping(settings.mapping))
    cases = [case for case in suite.manifest.cases if case.label in matching.outputs]
    with_own_seed = list({case.seed: case for case in cases if case.seed is not None}.values())
    batch_size = settings.batch_size or model.batch_size_for(suite.manifest.image_shape)

    def answers(chosen: Sequence[Case], picture_of: Callable[[Case], np.ndarray], activity: str) -> list[int]:
        found: list[int] = []
        for start in range(0, len(chosen), batch_size):
            on_progress(activity, start / len(chosen))
            images = np.stack([picture_of(case) for case in chosen[start : start + batch_size]])
            found += model.predict(to_device(images, model.device)).tolist()
        return found

    case_answers = answers(cases, suite.pictures.of_case, "Replaying the cases")
    seed_answers = answers(with_own_seed, suite.pictures.of_seed, "Reading their seeds")
    by_seed = {case.seed: answer for case, answer in zip(with_own_seed, seed_answers, strict=True)}
    names = [*matching.names, "NaN"]
    masked, why_masked = masked_cases(suite.manifest, model, sample)
    outcomes = []
    for case, answer in zip(cases, case_answers, strict=True):
        expected = matching.outputs[case.label]
        seed_is_right = None if case.seed is None else by_seed[case.seed] == expected
        is_masked = answer == expected and case.id in masked
        is_fixed = answer == expected and not is_masked
        outcomes.append(CaseOutcome(case, names[answer], is_fixed, seed_is_right, is_masked))

    facts = [*_suite_facts(suite), *model.facts, *matching.facts, *_forgotten_settings(suite, network)]
    if non_finite := case_answers.count(model.classes):
        text = f"The model gave NaN or infinity for {plural(non_finite, 'case')}, counted as failing."
        facts.append(Fact("Output", text, doubtful=True))
    classes = {*case_answers, *seed_answers}
    if len(classes) == 1:  # rightly so, if every case has one label
        classes.update(model.predict(to_device(_unlike(sample), model.device)).tolist())
    return ReplayResults(suite, name, outcomes, facts, answers=classes, why_masked=why_masked)


def _inherited(suite: Suite, settings: ReplaySettings) -> dict[str, str]:
    """Another checkpoint of the old model is fed as that was, unless it or the user says otherwise."""
    origin = suite.manifest.origin
    architecture = title(split_weights(settings.model)[0])
    if settings.model.startswith(IN_MEMORY) or architecture not in (origin.model, origin.model.rpartition(" (")[0]):
        return {}
    checked = ReplaySettings.build({key: value for key, value in origin.model_settings.items() if key in OF_FEEDING})
    return {key: getattr(checked, key) for key in OF_FEEDING}


def _unlike(images: np.ndarray) -> np.ndarray:
    """Pictures that a model which looks at its input can hardly take for the same class as all of these."""
    noise = np.random.default_rng(0).integers(256, size=images.shape, dtype=np.uint8)
    return np.concatenate([255 - images, images[:, ::-1], np.roll(images, images.shape[2] // 2, axis=2), noise])


def _open(network: Network, suite: Suite, sample: np.ndarray, settings: ReplaySettings) -> Classifier:
    if suite.manifest.is_framed:
        network = replace(network, crop=1.0)  # to crop the pictures again would cut off more than any real image loses
    spec = ModelSpec(network.name, in_memory=network, precision=settings.precision)
    return spec.open(sample, pick_device(settings.device))


def _suite_facts(suite: Suite) -> list[Fact]:
    manifest = suite.manifest
    origin = manifest.origin
    height, width, _ = manifest.image_shape
    cases = plural(len(manifest.cases), "case")
    facts = [Fact("Suite", f"{cases} of {height}×{width} pixels, found in {origin.model} on {origin.data}.")]
    verdicts = Counter(case.verdict for case in manifest.cases)
    if unconfirmed := len(manifest.cases) - verdicts["confirmed"]:
        text = (
            f"Neither a referee nor a person has confirmed {unconfirmed:,} of the {cases}. "
            "Some may no longer show their label, and then no model should be expected to fix them."
        )
        facts.append(Fact("Verdicts", text, doubtful=True))
    if not manifest.is_labelled:
        text = "The run's images had no labels, so each case expects what the old model answered for its seed."
        facts.append(Fact("Labels", text, doubtful=True))
    return facts


def _forgotten_settings(suite: Suite, network: Network) -> list[Fact]:
    """A warning if the old model needed a setting about which nothing is known for this one."""
    settings = suite.manifest.origin.model_settings
    facts = []
    for key, value in settings.items():
        if network.origin(key) <= Origin.ARCHITECTURE:
            text = f"The old model was given {value} as its {key}, and this one was not."
            fix = Fix("if it was trained alike, give that too", key, value)
            facts.append(Fact("Preprocessing", Message(text, fix), doubtful=True))
    return facts
