"""Plain data that passes between the engine, the run store and the pages."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from fuzzlens.messages import Message

Arrays: TypeAlias = dict[str, np.ndarray]
Verdict: TypeAlias = Literal["confirmed", "doubtful", "unchecked", "waiting"]  # waiting for a slow referee
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
Top: TypeAlias = list[tuple[int, float]]  # the five likeliest classes, with their probabilities
MUTATOR_TOTALS = ("inputs", "passes", "invalid", "gains", "failures")
GRADIENT_NOISE = "gradient_noise"  # the change that DLFuzz makes
GENERATION = "generation"  # the change that FuzzGAN makes
NO_SEED = -1  # the seed of a generated image
EDGE_ODDS = 9  # a seed is on the edge unless the model finds its label this many times likelier than any other class
# A stored warning is recognised by these very words, so they must not change.
USELESS_REFEREE = (
    "The referee does not recognise most of the unchanged seeds, so its verdicts mean little. "
    "Choose a referee trained on this data, or none."
)


class RunState(StrEnum):
    """Where a run is in its life."""

    QUEUED = "queued"
    RUNNING = "running"
    PAUSED = "paused"
    FINISHED = "finished"
    STOPPED = "stopped"
    FAILED = "failed"
    INTERRUPTED = "interrupted"

    @property
    def active(self) -> bool:
        return self in (RunState.QUEUED, RunState.RUNNING)

    @property
    def resumable(self) -> bool:
        return self in (RunState.PAUSED, RunState.INTERRUPTED, RunState.FAILED)


@dataclass
class Progress:
    """A campaign's totals after one step. Step 0 is the seeds alone.

    A store gives `findings`, `confirmed` and `seeds_broken` as they stand after a person's reviews.
    """

    step: int = 0
    inputs: int = 0
    passes: int = 0
    measuring_inputs: int = 0  # those of the inputs that measured the main weaknesses, and were no part of the search
    referee_passes: int = 0
    seconds: float = 0.0
    invalid: int = 0
    dropped: int = 0  # wrong answers that are no failure: near-ties, and those that every peer shares
    non_finite: int = 0  # images within the constraint on which the model gave NaN or infinity
    failures: int = 0
    findings: int = 0
    confirmed: int = 0
    seeds_broken: int = 0
    corpus: int = 0
    batch_size: int = 0  # less than the set-up's once memory has run out
    last_gain_seconds: float = 0.0
    last_gain_inputs: int = 0
    coverage: dict[str, float] = field(default_factory=dict)

    @property
    def searched_inputs(self) -> int:
        """What curves are drawn against, since coverage and findings stand still while weaknesses are measured."""
        return self.inputs - self.measuring_inputs


@dataclass(frozen=True)
class Layer:
    """The neurons read at one call of one module or function; `axis` is where its channels lie."""

    name: str
    kind: str
    width: int
    axis: int


CheckStatus = Literal["good", "warning", "fault"]


@dataclass(frozen=True)
class Check:
    """One line of the health check. `value` is its short result, and `detail` explains that in sentences."""

    name: str
    status: CheckStatus
    value: str
    detail: str

    @property
    def sentence(self) -> str:
        return Message(f"{self.name}: {self.value}.", self.detail)


@dataclass(frozen=True)
class Fact:
    """One line of the account of what was tested, such as which tensors were loaded or where the labels came from.

    `topic` is a word or two, and `text` one or more full sentences. A `doubtful` fact is also shown as a warning.
    `about` names the referee, peer, generator or other model that it describes, and is empty for the model under test.
    """

    topic: str
    text: str
    doubtful: bool = False
    about: str = ""

    @property
    def sentence(self) -> str:
        """The text, so that it can be understood apart from the other facts."""
        return Message(f"{self.about}:", self.text) if self.about else self.text


def facts_about(name: str, facts: Iterable[Fact]) -> list[Fact]:
    """The facts, marked as describing `name` unless they name something already."""
    return [replace(fact, about=fact.about or name) for fact in facts]


def warnings_in(facts: Iterable[Fact]) -> list[str]:
    return [fact.sentence for fact in facts if fact.doubtful]


@dataclass(frozen=True)
class Setup:
    """What a campaign learnt before its first step. `cells` is each share criterion's denominator."""

    device: str
    threads: int
    batch_size: int
    image_shape: tuple[int, int, int]  # height, width, channels
    classes: int
    layers: list[Layer]
    operators: list[str]  # the mutators, or whatever else a lineage's links are
    dead: list[int]
    cells: dict[str, int]
    seeds: int
    wrong_seeds: int
    referee: str | None
    peers: list[str]
    warnings: list[str]
    hashes: dict[str, str]
    versions: dict[str, str]
    class_names: list[str] = field(default_factory=list)  # empty where classes have only numbers
    fill: str = "black"  # what the data suggested for warps whose fill is auto
    # For the model and the referee, the `output` and `output_kind` that they were read with.
    outputs: dict[str, dict[str, str]] = field(default_factory=dict)
    calibration: dict[str, Any] | None = (
        None  # the referee's, as `Calibration.plain` gives it; None if it was not calibrated
    )
    judged_later: bool = False  # whether the referee judges findings after they were stored, and not during the search
    universal_pattern: str = ""  # the universal perturbation, if the run has one, as `pattern_to_text` gives it
    resized_to: list[str] | None = None  # the sizes to which the model resamples an image; None up to format 3

    def class_name(self, number: int) -> str:
        return self.class_names[number] if self.class_names else str(number)

    @property
    def neurons(self) -> int:
        return sum(layer.width for layer in self.layers)

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Setup":
        layers = [Layer(**layer) for layer in plain["layers"]]
        return cls(**{**plain, "layers": layers, "image_shape": tuple(plain["image_shape"])})


@dataclass(frozen=True)
class Seed:
    """An image drawn from the data. It is fuzzed only if `prediction` equals `label`."""

    id: int  # its index in the data
    label: int
    prediction: int
    confidence: float
    image: np.ndarray  # uint8, H×W×C
    top: Top

    @property
    def is_usable(self) -> bool:
        return self.prediction == self.label


def change_made_by(mutator: str) -> str:
    """The kind of change that a link's mutator makes, which is usually its own name.

    DLFuzz and FuzzGAN name a link after the neurons that it aims at. The change is of one kind whatever the aim, and
    counting the aims apart would show one weakness several times.
    """
    if mutator.endswith(" neurons"):
        return GRADIENT_NOISE
    if mutator.startswith("aim at "):
        return GENERATION
    return mutator


@dataclass(frozen=True)
class Mutation:
    """One link of a lineage. `key` picks its per-pixel noise, so the link can be replayed."""

    mutator: str
    parameters: dict[str, float]
    key: int


@dataclass(frozen=True)
class Finding:
    """A failure that was new. Images are uint8, H×W×C.

    `l0`, `linf` and `l2` are distances to `reference`: the seed under the lineage's warp and condition, or,
    where that is None, the seed itself. `change` is always the L2 distance to the seed itself.

    `verdict` is a person's `review` if there is one, and otherwise the referee's. `x` and `y` are its place on the
    run's map.

    `needed` are the positions of the links that the failure cannot do without, `cause` is those links in words, and
    `severity` is the sum of their severities, if they all have one. A run of format 1 did not work out `needed`, so
    it is empty there, and the last link stands in.
    """

    id: int
    pair: int  # shared by the failures that repeat this one
    input: int
    seed_id: int  # NO_SEED if generated
    label: int
    prediction: int
    confidence: float
    margin: float
    verdict: Verdict
    referee_prediction: int | None
    referee_confidence: float | None
    l0: int
    linf: float
    l2: float
    change: float
    lineage: list[Mutation]
    image: np.ndarray
    reference: np.ndarray | None
    peer_predictions: list[int]  # in the order of the campaign's peers
    top: Top
    cause: str
    x: float
    y: float
    referee_verdict: Verdict
    review: Verdict | None = None
    superseded_by: int | None = None
    repeats: int = 0
    needed: tuple[int, ...] = ()
    severity: float | None = None

    @property
    def needed_links(self) -> list[Mutation]:
        return [self.lineage[position] for position in self.needed] or self.lineage[-1:]

    @property
    def needs(self) -> tuple[str, ...]:
        """The names of the changes that it needs, sorted. With its two classes, they make its weakness."""
        return tuple(sorted({change_made_by(link.mutator) for link in self.needed_links}))


@dataclass(frozen=True)
class NonFinite:
    """An image on which the model gave NaN or infinity: a failure with no wrong class."""

    input: int
    seed_id: int
    label: int
    lineage: str
    image: np.ndarray


@dataclass(frozen=True)
class CommitBatch:
    """All that a campaign has done since its last commit. The store writes it whole or not at all."""

    curve: list[Progress]
    findings: list[Finding]
    superseded: list[tuple[int, int]]  # old finding id, new finding id
    repeats: list[tuple[int, int]]  # a finding's `pair` and its total of repeats, where that has changed
    state: Arrays  # replaces the stored state
    journal: Arrays  # is appended to the stored journal; its `serial` array numbers the entries
    journal_floor: int  # entries with a lower serial may be dropped
    first_hits: list[tuple[str, int, int]]  # criterion, neuron, and the number of the input that first covered it
    thumbnails: dict[int, np.ndarray]  # of those inputs that are not seeds, by their number
    non_finite: list[NonFinite]


@dataclass(frozen=True)
class Measurement:
    """Coverage of a set of images. `accuracy` is None without labels, `dead` without a profile.

    `tested` is the account of the model and the data.
    """

    images: int
    neurons: int
    layers: str
    accuracy: float | None
    coverage: dict[str, float]
    cells: dict[str, int]
    dead: list[str] | None
    notes: list[str]
    tested: list[Fact] = field(default_factory=list)

    @property
    def warnings(self) -> list[str]:
        return self.notes


def input_number_of_seed(seed_ids: np.ndarray) -> np.ndarray:
    """The numbers that stand for seeds among a run's inputs. Inputs count from 1, so seeds get the negative numbers."""
    return -1 - seed_ids


def seed_id_of_input(input_number: int) -> int | None:
    """The seed that a number from `input_number_of_seed` stands for, or None for an ordinary input."""
    return -1 - input_number if input_number < 0 else None


def nest(prefix: str, arrays: Arrays) -> Arrays:
    """The arrays under names that start with `prefix/`, so that several parts can share one dict."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def unnest(prefix: str, arrays: Arrays) -> Arrays:
    """The arrays that were nested under `prefix`, by their own names again."""
    start = f"{prefix}/"
    return {name.removeprefix(start): array for name, array in arrays.items() if name.startswith(start)}
