"""Whether a model and its data are fit to fuzz, and if not, the likely cause."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import torch

from fuzzlens.campaign.inputs import open_referee
from fuzzlens.campaign.model_under_test import InMemoryInputs, ModelUnderTest, ProgressCallback, silent
from fuzzlens.coverage.profile import profile_of
from fuzzlens.data import labels
from fuzzlens.errors import ModelError, UnstableModelError
from fuzzlens.models import Classifier, Network
from fuzzlens.models.neurons import neuron_names
from fuzzlens.models.pixels import to_bytes, to_device, to_host, to_unit
from fuzzlens.records import Layer
from fuzzlens.settings import CampaignSettings
from fuzzlens.settings.model_and_data import NORMALISATIONS
from fuzzlens.text import join_truncated, plural

SHOWN = 12
_BATCHES, _LEAST_IMAGES = 2, 64
_LOW, _GOOD, _CLEAR_GAIN = 0.6, 0.9, 0.1
Status = Literal["good", "warning", "fault"]


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    value: str
    detail: str


@dataclass(frozen=True)
class Group:
    """One folder or label. `target` is its class, −1 if it is left out, or None if nothing says. `mostly` is what
    the model takes `share` of its sampled images for; None if none was sampled."""

    label: str
    images: int
    target: int | None
    mostly: int | None
    share: float


@dataclass(frozen=True)
class View:
    image: np.ndarray  # uint8 H×W×C, in the model's size and colours
    label: str | None
    prediction: int
    wrong: bool


@dataclass(frozen=True)
class Health:
    """`fix` holds the settings that would raise a low accuracy. `accuracy` is on a sample of `sampled` images."""

    checks: list[Check]
    images: int = 0
    sampled: int = 0
    accuracy: float | None = None
    neurons: int = 0
    dead: list[str] = field(default_factory=list)
    gradients: bool = False
    speed: float = 0.0
    shape: tuple[int, ...] = ()
    class_names: list[str] = field(default_factory=list)
    layers: list[Layer] = field(default_factory=list)
    groups: list[Group] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    fix: dict[str, str] = field(default_factory=dict)
    views: list[View] = field(default_factory=list)

    @property
    def fault(self) -> Check | None:
        """What no campaign could start with."""
        return next((check for check in self.checks if check.status == "fault"), None)

    @property
    def likely_mapping(self) -> list[str]:
        """Each label as the class that the model mostly takes it for, where that is a change, if no two share one."""
        known = {group.label: group.mostly for group in self.groups if group.mostly is not None}
        changed = [group for group in self.groups if group.target != known.get(group.label, group.target)]
        return [f"{group.label}={group.mostly}" for group in changed] if len(set(known.values())) == len(known) else []

    def first_campaign(self, settings: CampaignSettings) -> CampaignSettings:
        """A minute of the adaptive strategy, on as many seeds as it can try about sixty times each."""
        own = {"strategy": "adaptive", "seeds": int(np.clip(self.speed / 2, 16, 500)), "budget": {"seconds": 60}}
        return CampaignSettings.build(
            {**settings.model_and_data, "referee_confidence": settings.referee_confidence, **own}
        )


def check_health(
    settings: CampaignSettings, supplied: InMemoryInputs | None = None, on_progress: ProgressCallback = silent
) -> Health:
    """Raises if the model or the data cannot be opened at all."""
    supplied = supplied or InMemoryInputs()
    on_progress("Loading the model and the data", 0)
    try:
        tested = ModelUnderTest.open_unlabelled(settings, supplied)
    except UnstableModelError as error:
        return Health([Check("Stability", "fault", "Unstable", str(error))])
    on_progress("Reading a sample", 0.3)
    examination = _Examination(tested)
    on_progress("Looking for causes", 0.6)
    return examination.health(open_referee(settings, tested, supplied.referee), settings.referee_confidence)


class _Examination:
    """One reading of a sample, and what follows from it."""

    def __init__(self, tested: ModelUnderTest) -> None:
        self._subject, self._model, data = tested, tested.model, tested.data
        self._classes = tested.classes(data)
        self._matches = {} if data.labels is None else labels.match(data, self._classes, tested.mapping)
        if labels.is_one_stray_folder(data, self._matches):
            self._matches = {}
        self._places = labels.label_words(data)[1] if self._matches else np.zeros(len(data), np.int64)
        self._rows = _spread_sample(self._places, max(_LEAST_IMAGES, _BATCHES * tested.batch_size))
        self._images = data.images[self._rows]
        start = time.perf_counter()
        readings = list(self._model.read_all(self._images, tested.batch_size))
        self._predictions = torch.cat([each.logits.argmax(1) for each in readings]).cpu().numpy()
        self._speed = len(self._rows) / (time.perf_counter() - start)
        complaint = f"{self._model.network.name} gives NaN or infinity on {data.name}."
        self._profile = profile_of((each.neurons for each in readings), self._model.layers, complaint)
        targets = [labels.LEFT_OUT if number is None else number for number in self._matches.values()]
        self._truth = np.array(targets or [labels.LEFT_OUT])[self._places[self._rows]]
        self._unmatched = [word for word, number in self._matches.items() if number is None]

    def health(self, referee: Classifier | None, confidence: float) -> Health:
        model, data, names = self._model, self._subject.data, neuron_names(self._model.layers)
        labelled = data if self._unmatched else self._subject.labelled(data)
        dead = [names[index] for index in self._profile.dead.nonzero().flatten().tolist()]
        (accuracy, fix), gradients = self._judge_accuracy(), self._gradients()
        checks = [accuracy, self._stability(), gradients, self._neurons(len(names)), self._dead(dead), self._pace()]
        titles = self._classes.titles or labelled.class_names or map(str, range(model.classes))
        return Health(
            checks=[*checks, *([self._referee(referee, confidence)] if referee else [])],
            images=len(data),
            sampled=len(self._rows),
            accuracy=self._accuracy(self._predictions),
            neurons=len(names),
            dead=dead,
            gradients=gradients.status == "good",
            speed=self._speed,
            shape=(*model.network.shape[1:], model.network.shape[0]) if model.network.shape else data.shape,
            class_names=list(titles),
            layers=model.all_layers,
            groups=list(self._groups()),
            skipped=list(data.skipped),
            notes=[*model.network.notes, *labelled.notes],
            fix=fix,
            views=self._views(),
        )

    def _accuracy(self, predictions: np.ndarray) -> float | None:
        known = self._truth[: len(predictions)] >= 0
        return float((predictions == self._truth[: len(predictions)])[known].mean()) if known.any() else None

    def _groups(self) -> Iterator[Group]:
        counts = np.bincount(self._places)
        for place, (word, target) in enumerate(self._matches.items()):
            votes = np.bincount(self._predictions[self._places[self._rows] == place], minlength=1)
            mostly = int(votes.argmax()) if votes.any() else None
            yield Group(word, int(counts[place]), target, mostly, float(votes.max() / max(1, votes.sum())))

    def _views(self) -> list[View]:
        images = to_host(to_bytes(self._model.resized(to_unit(to_device(self._images[:SHOWN], self._model.device)))))
        named = {str(number): name for number, name in enumerate(self._subject.data.class_names)}
        words: list[str | None] = [*(named.get(word, word) for word in self._matches), None]
        rows = zip(images, self._places[self._rows], self._predictions.tolist(), self._truth.tolist(), strict=False)
        return [View(image, words[place], said, 0 <= truth != said) for image, place, said, truth in rows]

    def _judge_accuracy(self) -> tuple[Check, dict[str, str]]:
        name, data, accuracy = "Clean accuracy", self._subject.data, self._accuracy(self._predictions)
        if self._unmatched:
            message = labels.unmatched_message(data, self._unmatched, self._classes, self._model.network.name)
            return Check(name, "fault", "Labels unmatched", message), {}
        if accuracy is None:
            detail = "There are no labels, so the model's own answer for each image stands in. Look that it is right."
            return Check(name, "warning", "No labels", detail), {}
        value, sample = f"{accuracy:.1%}", f"On {plural(int((self._truth >= 0).sum()), 'unchanged image')}."
        cause, fix = self._cause(accuracy) if accuracy < _GOOD else ("", {})
        if not cause and accuracy < _LOW:
            cause = "No other normalisation or label order explains it. Check the weights and the image size."
        return Check(name, "warning" if cause else "good", value, f"{sample} {cause}".strip()), fix

    def _cause(self, accuracy: float) -> tuple[str, dict[str, str]]:
        """The one change that helps most, if it clearly does."""
        if (relabelled := self._accuracy_by_likely_order()) > max(_LOW, accuracy + 2 * _CLEAR_GAIN):
            return f"The label order is likely wrong: with each label mapped anew it would be {relabelled:.0%}.", {}
        count = max(_LEAST_IMAGES // 2, self._subject.batch_size // 2)
        before = self._accuracy(self._predictions[:count]) or 0
        trials = [(self._accuracy(read(count)) or 0, text, fix) for text, fix, read in self._alternatives()]
        best, text, fix = max(trials, key=lambda trial: trial[0])
        return (f"{text} it is about {best:.0%}.", fix) if best > before + _CLEAR_GAIN else ("", {})

    def _accuracy_by_likely_order(self) -> float:
        """Labels with few sampled images are left out: each would trivially agree with itself."""
        sampled = np.bincount(self._places[self._rows], minlength=len(self._matches))
        groups = [group for group, count in zip(self._groups(), sampled, strict=True) if count >= 3]
        distinct = len({group.mostly for group in groups}) == len(groups) > 1
        return float(np.mean([group.share for group in groups])) if distinct else 0

    def _alternatives(self) -> Iterator[tuple[str, dict[str, str], Callable[[int], np.ndarray]]]:
        network, images = self._model.network, self._images

        def reader(pictures: np.ndarray = images, **changes: object) -> Callable[[int], np.ndarray]:
            return lambda count: self._predict(replace(network, **changes), pictures[:count])  # type: ignore[arg-type]

        for name, each in NORMALISATIONS.items():
            if each != (network.normalisation or NORMALISATIONS["none"]) and (name == "mnist") <= (
                images.shape[3] == 1
            ):
                text = f"The normalisation is likely wrong: with {name!r}"
                yield text, {"normalise": name}, reader(normalisation=each)
        if network.shape and network.shape[1:] != images.shape[1:3]:
            text, size = "The size is likely wrong: at the images' own", "x".join(map(str, images.shape[1:3]))
            yield text, {"size": size}, reader(shape=(network.shape[0], *images.shape[1:3]))
        if images.shape[3] == 3:
            yield (
                "The model seems to expect BGR, as OpenCV reads: with red and blue swapped",
                {},
                reader(images[..., ::-1].copy()),
            )
        else:
            yield (
                "The model seems to expect the negative of these images: with black and white swapped",
                {},
                reader(~images),
            )

    def _predict(self, network: Network, images: np.ndarray) -> np.ndarray:
        try:
            model = Classifier(network, images, self._model.device, None)
        except ModelError:
            return np.empty(0, np.int64)
        batches = to_device(images, model.device).split(self._subject.batch_size)
        return torch.cat([model.predict(batch) for batch in batches]).cpu().numpy()

    def _stability(self) -> Check:
        if self._model.batch_noise < 1e-4:
            return Check("Stability", "good", "Stable", "An image gets the same answer alone and in a batch.")
        detail = f"Its logits vary between readings, so a wrong class must lead by {self._model.tie:.2g} to count."
        return Check("Stability", "warning", "Noisy", detail)

    def _gradients(self) -> Check:
        try:
            self._model.require_gradient(to_device(self._images[:2], self._model.device), "")
        except ModelError:
            detail = "FGSM, PGD, MDIIM, DeepXplore, DLFuzz, FuzzGAN and Repair cannot run. The rest can."
            return Check("Gradients", "warning", "None", detail)
        return Check("Gradients", "good", "Available", "Every mutator and strategy can run.")

    def _neurons(self, count: int) -> Check:
        layers = self._model.layers
        detail = f"In {plural(len(layers), 'layer')}, from {layers[0].name} to {layers[-1].name}"
        return Check("Neurons", "good", f"{count:,}", f"{detail} ({self._model.convention}).")

    def _dead(self, dead: list[str]) -> Check:
        sample = plural(len(self._rows), "image")
        if not dead:
            return Check("Dead neurons", "good", "0", f"Every neuron varied over {sample}.")
        detail = f"{join_truncated(dead, 3)} never varied over {sample}. A dead neuron holds coverage down."
        return Check(
            "Dead neurons", "warning" if self._profile.dead.float().mean() > 0.1 else "good", f"{len(dead):,}", detail
        )

    def _pace(self) -> Check:
        detail = f"Images a second on the {self._model.device.type.upper()}, in batches of {self._subject.batch_size}."
        return Check(
            "Speed",
            "good" if self._speed >= 2 else "warning",
            f"{self._speed:,.0f}" if self._speed >= 10 else f"{self._speed:.1f}",
            detail,
        )

    def _referee(self, referee: Classifier, confidence: float) -> Check:
        count = max(_LEAST_IMAGES // 2, self._subject.batch_size)
        expected = np.where(self._truth >= 0, self._truth, self._predictions)[:count]
        batches = to_device(self._images[:count], referee.device).split(self._subject.batch_size)
        beliefs = torch.cat([referee.answer(batch).softmax(1) for batch in batches]).cpu().numpy()
        share = float((beliefs[np.arange(len(expected)), expected] >= confidence).mean())
        detail = f"{referee.network.name} is sure of the label for this share of unchanged images."
        return Check("Referee", "good" if share >= 0.5 else "warning", f"{share:.0%}", detail)


def _spread_sample(places: np.ndarray, count: int) -> np.ndarray:
    """Rows in a fixed random order, but for each label's first, which come ahead so that no small folder is missed."""
    order = np.random.default_rng(0).permutation(len(places))
    firsts = np.sort(np.unique(places[order], return_index=True)[1])
    return np.concatenate([order[firsts], np.delete(order, firsts)])[:count]
