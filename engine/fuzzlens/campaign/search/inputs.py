"""Loading all that a campaign starts from. Whatever is impossible is refused here, before any search."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version

import numpy as np
import torch
from torch import Tensor

from fuzzlens.campaign.search import referees
from fuzzlens.campaign.search.other_models import generator_facts, open_generator, open_peers
from fuzzlens.campaign.search.referee_data import data_to_learn_from
from fuzzlens.campaign.search.referees import NO_REFEREE
from fuzzlens.campaign.search.seeds import draw_seeds, read_seeds
from fuzzlens.campaign.search.universal_pattern import PatternFitting
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.coverage import Tracker
from fuzzlens.errors import DataError, SettingsError
from fuzzlens.gan.generator_file import GeneratorFile
from fuzzlens.loading import trained_on
from fuzzlens.loading.basis import Basis, Examinee
from fuzzlens.loading.model_under_test import ModelUnderTest
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.loading.resizing import sizes_passed_through
from fuzzlens.loading.second_models import model_facts, open_referee
from fuzzlens.messages import Fix
from fuzzlens.models import Classifier
from fuzzlens.models.pixels import to_device
from fuzzlens.mutators import Mutator, build_mutator, choose_fill
from fuzzlens.mutators.attacks.universal import give_pattern
from fuzzlens.mutators.functions import function_facts
from fuzzlens.oracle import Referee
from fuzzlens.oracle.referee import Calibration
from fuzzlens.records import USELESS_REFEREE, Fact, Seed, Setup, warnings_in
from fuzzlens.settings.attacks import UniversalSettings
from fuzzlens.settings.conditions import SURVEY_MUTATORS
from fuzzlens.settings.criteria import CriterionSettings, TkncSettings
from fuzzlens.settings.mutators import MutatorSettings, function_hashes
from fuzzlens.text import distinct, plural

GRADIENT_BATCH = 128  # a backward pass keeps every feature map
_IMAGES_SHOWN_TO_REFEREE = 64


@dataclass(frozen=True)
class CampaignInputs:
    """A campaign's settings, with the models and images that they name. It has either seeds or a generator.

    `referee` is one that is asked during the search. A referee that is still to be learnt is not here: see
    `campaign.job`. `referee_facts` describe either kind, and are empty if there is none.
    """

    settings: CampaignSettings
    tested: ModelUnderTest
    drawn: list[Seed]  # including those that the model already gets wrong
    referee: Referee | None
    generator: GeneratorFile | None
    peers: list[Classifier]
    referee_facts: Sequence[Fact] = ()
    stored: Setup | None = None  # of the run that is being resumed

    @classmethod
    def build(
        cls,
        settings: CampaignSettings,
        supplied: InMemoryInputs | None = None,
        stored: Setup | None = None,
        seed_ids: np.ndarray | None = None,
        *,
        keeps_back: bool = False,
        opened: "CampaignInputs | None" = None,
    ) -> "CampaignInputs":
        """Load and check everything.

        Args:
            stored: the set-up of a run that has begun, whose referee keeps the calibration that it began with.
            seed_ids: that run's seeds, which it keeps too.
            keeps_back: whether images are to be left over, to measure the main weaknesses on.
            opened: the inputs of a campaign on the same model, data, referee and criteria, which are not loaded again.
        """
        settings.require_known_components()
        supplied = supplied or InMemoryInputs()
        tested = opened.tested if opened else open_tested(settings, supplied, settings.tracked)
        _require_neurons_where_needed(settings, tested.model)
        if opened:
            referee, referee_facts = opened.referee, opened.referee_facts
        else:
            referee, referee_facts = _open_referee(settings, tested, supplied, stored)
        if settings.generator_source:
            generator = open_generator(settings.generator_source, tested, settings.refinement_steps)
            return cls(settings, tested, [], referee, generator=generator, peers=[], referee_facts=referee_facts)

        if opened and opened.settings.peer_sources == settings.peer_sources:
            peers = opened.peers
        else:
            peers = open_peers(settings, tested, supplied.peers, referee.model if referee else None)
        if seed_ids is None:
            drawn = draw_seeds(tested, settings, keeps_back=keeps_back)
        elif seed_ids.max() < len(tested.data):
            drawn = read_seeds(tested, seed_ids)
        else:
            raise DataError(f"{tested.data.name} has lost images since the run began. Put them back, or start anew.")
        function_facts(map(type, settings.mutators), tested.data.shape)  # raises if one does not work
        gradient_user = _gradient_user(settings)
        if gradient_user:
            images = to_device(tested.data.images[:2], tested.model.device)
            for model in (tested.model, *peers):
                model.require_gradient(images, gradient_user)
        return cls(
            settings, tested, drawn, referee, generator=None, peers=peers, referee_facts=referee_facts, stored=stored
        )

    @property
    def seeds(self) -> list[Seed]:
        """The drawn images that the model gets right, which are the only ones to be fuzzed."""
        return [seed for seed in self.drawn if seed.is_usable]

    @property
    def criteria(self) -> list[CriterionSettings]:
        """The criteria to measure: those of the settings, without any that need neurons which the model lacks."""
        return self.tested.measurable(self.settings.tracked)

    @property
    def mutators(self) -> list[MutatorSettings]:
        """The mutators to use: those of the settings, without the ones that do not suit the data."""
        return [mutator for mutator in self.settings.mutators if mutator not in self._unsuited_mutators]

    @cached_property
    def _unsuited_mutators(self) -> list[MutatorSettings]:
        """The mutators that need colour, if the images are grey and the mutators are the survey's defaults."""
        defaults = tuple(map(MutatorSettings.parse, SURVEY_MUTATORS))
        _, _, channels = self.tested.data.shape
        if channels > 1 or self.settings.mutators != defaults:
            return []
        return [mutator for mutator in defaults if mutator.needs_colour]

    @property
    def fill(self) -> str:
        """What shows behind a warp whose fill is `auto`."""
        return choose_fill([seed.image for seed in self.drawn])

    @cached_property
    def pattern_fitting(self) -> PatternFitting | None:
        """How the universal perturbation is fitted, if the campaign uses one."""
        for mutator in self.mutators:
            if isinstance(mutator, UniversalSettings) and self.settings.strategy.mutates:
                return PatternFitting.beside((seed.id for seed in self.drawn), mutator, self.tested)
        return None

    @cached_property
    def _universal_pattern(self) -> str:
        if self.pattern_fitting is None:
            return ""
        if self.stored and self.stored.universal_pattern:
            return self.stored.universal_pattern
        return self.pattern_fitting.fit()

    def build_mutators(self) -> list[Mutator]:
        fill = self.fill
        mutators = [build_mutator(settings, fill) for settings in self.mutators]
        for mutator in mutators:
            give_pattern(mutator, self._universal_pattern, self.tested.data.shape, self.tested.model.device)
        return mutators

    def stacked_seeds(self) -> tuple[Tensor, np.ndarray]:
        """The seeds' uint8 `[N, C, H, W]` images on the device, and their labels."""
        images = np.array([seed.image for seed in self.seeds], np.uint8).reshape(-1, *self.tested.data.shape)
        labels = np.array([seed.label for seed in self.seeds], np.int64)
        return to_device(images, self.tested.model.device), labels

    @property
    def _models(self) -> dict[str, Classifier]:
        referee = {"referee": self.referee.model} if self.referee else {}
        peers = {f"peer {number}": peer for number, peer in enumerate(self.peers, start=1)}
        return {"model": self.tested.model, **referee, **peers}

    @property
    def hashes(self) -> dict[str, str]:
        """A hash of each model and image set, by its role, to notice later that one has changed."""
        sources = {
            **{role: model.network for role, model in self._models.items()},
            "data": self.tested.data,
            "profile data": self.tested.profile_data,
            "generator": self.generator,
        }
        digests = {role: source.digest for role, source in sources.items() if source}
        return digests | function_hashes(map(type, self.mutators))

    @property
    def basis(self) -> Basis:
        models = {role: Examinee(model, self.tested.data) for role, model in self._models.items()}
        return Basis(self.hashes, models, self.tested.scope)

    def describe(self, tracker: Tracker, operators: list[str]) -> Setup:
        """The set-up that is stored with the run."""
        model = self.tested.model
        profile = tracker.space.profile
        return Setup(
            device=model.device.type,
            threads=torch.get_num_threads(),
            batch_size=self.tested.batch_size,
            image_shape=self.tested.data.shape,
            classes=model.classes,
            layers=model.layers,
            operators=operators,
            dead=profile.dead.nonzero().flatten().tolist() if profile else [],
            cells=tracker.cells,
            seeds=len(self.seeds),
            wrong_seeds=len(self.drawn) - len(self.seeds),
            referee=self.referee.model.network.name if self.referee else None,
            peers=[peer.network.name for peer in self.peers],
            warnings=[*warnings_in(self.facts), *tracker.notes],
            hashes=self.hashes,
            versions={package: version(package) for package in ("fuzzlens", "torch", "numpy")},
            class_names=distinct(self.tested.data.class_names),
            fill=self.fill,
            outputs=self._outputs(),
            calibration=self.referee.calibration.plain() if self.referee else None,
            universal_pattern=self._universal_pattern,
            resized_to=sizes_passed_through(model, self.tested.data.images[:2]),
        )

    def _outputs(self) -> dict[str, dict[str, str]]:
        outputs = {"model": self.tested.model.output_settings}
        if self.referee:
            outputs["referee"] = self.referee.model.output_settings
        return outputs

    @cached_property
    def facts(self) -> list[Fact]:
        """The account of the campaign: its model and data, its seeds or generator, its referee and its peers."""
        facts = [*self.tested.facts, *self._layer_facts()]
        if self.generator:
            facts += self._generator_facts(self.generator)
        else:
            facts += trained_on.facts(left_out=len(self.tested.data) - len(self.tested.held_out_rows))
            facts += self._seed_facts()
        for mutator in self._unsuited_mutators:
            facts.append(Fact("Mutators", f"{mutator.title} is left out, because the images are grey."))
        facts += function_facts(map(type, self.mutators), self.tested.data.shape)
        if self.pattern_fitting:
            facts.append(self.pattern_fitting.fact)
        facts += self.referee_facts or [NO_REFEREE]
        if self.referee and self._share_recognised(self.referee) < 0.5:
            facts.append(Fact("Referee", USELESS_REFEREE, doubtful=True))
        for peer in self.peers:
            facts += model_facts("Peer", peer, "is compared with the model under test")
        return facts

    def _layer_facts(self) -> list[Fact]:
        if not self.tested.model.layers:
            return self._unmeasured_criteria_facts()
        facts = []
        narrowest = min(self.tested.model.layers, key=lambda layer: layer.width)
        for criterion in self.settings.tracked:
            if isinstance(criterion, TkncSettings) and criterion.k >= narrowest.width:
                text = (
                    f"Layer {narrowest.name} has only {narrowest.width} neurons, "
                    f"so one input covers it for {criterion.spelling}."
                )
                facts.append(Fact("Layers", text, doubtful=True))
        return facts

    def _unmeasured_criteria_facts(self) -> list[Fact]:
        unmeasured = [criterion for criterion in self.settings.tracked if criterion not in self.criteria]
        if not unmeasured:
            return []
        text = f"Without neurons, these are not measured: {', '.join(criterion.spelling for criterion in unmeasured)}."
        if self.settings.guide in unmeasured:
            text += " No coverage guides the search."
        return [Fact("Coverage", text)]

    def _seed_facts(self) -> list[Fact]:
        drawn = len(self.drawn)
        usable = len(self.seeds)
        if usable >= drawn / 2:
            text = f"The model gets {usable:,} of the {plural(drawn, 'image')} that were drawn right."
            if drawn < min(self.settings.seeds, len(self.tested.held_out_rows)):
                text += " The other half of the images is kept back, to measure the main weaknesses on."
            return [Fact("Seeds", text)]
        text = (
            f"The model gets only {usable} of {drawn} unchanged images right. Check its "
            "weights, normalisation and label order: the Models page and `fuzzlens check` look for the cause."
        )
        return [Fact("Seeds", text, doubtful=True)]

    def _generator_facts(self, generator: GeneratorFile) -> list[Fact]:
        source = str(self.settings.generator_source)
        return generator_facts(source, generator.metadata, self.tested.model, self.settings.refinement_steps)

    def _share_recognised(self, referee: Referee) -> float:
        """The share of some unchanged images that the referee would confirm."""
        images, labels = self._unchanged_images()
        confidences = []
        batch_size = self.tested.batch_size
        for image_batch, label_batch in zip(images.split(batch_size), labels.split(batch_size), strict=True):
            _, confidence = referee.opinion(image_batch, label_batch)
            confidences.append(confidence)
        return (torch.cat(confidences) >= referee.confidence).float().mean().item()

    def _unchanged_images(self) -> tuple[Tensor, Tensor]:
        """A few seeds or, if there are none, a few images of the data, on the device and with their labels."""
        model = self.tested.model
        data = self.tested.data
        # They are spread over the whole set, which may be sorted by class.
        count = len(self.seeds) or len(data)
        rows = np.arange(0, count, math.ceil(count / _IMAGES_SHOWN_TO_REFEREE))
        if self.seeds:
            seeds, labels = self.stacked_seeds()
            return seeds[rows], torch.tensor(labels[rows], device=model.device)
        images = to_device(data.images[rows], model.device)
        if data.labels is None:
            return images, model.predict(images)
        return images, torch.tensor(data.labels[rows], dtype=torch.int64, device=model.device)


def open_tested(
    settings: CampaignSettings, supplied: InMemoryInputs, criteria: Sequence[CriterionSettings]
) -> ModelUnderTest:
    """The model and the data, with all that measuring `criteria` takes, as far as the model allows."""
    tested = ModelUnderTest.open(settings, supplied, settings.layers)
    if settings.strategy.needs_gradient and not settings.batch_size:
        tested = replace(tested, batch_size=min(tested.batch_size, GRADIENT_BATCH))
    needs_profile = [criterion for criterion in tested.measurable(criteria) if criterion.needs_profile]
    if not needs_profile:
        return tested
    if settings.profile_source is None:
        raise SettingsError(
            f"{needs_profile[0].spelling} needs to know the neurons' usual values.",
            Fix("give the model's training images as profile data", "profile_data"),
            Fix("use criteria that need none, such as nc and tknc"),
        )
    return tested.with_profile_data(settings.profile_source, settings, supplied)


def _open_referee(
    settings: CampaignSettings, tested: ModelUnderTest, supplied: InMemoryInputs, stored: Setup | None
) -> tuple[Referee | None, list[Fact]]:
    """The referee that is asked during the search, if there is one, and the facts about it."""
    if settings.learns_referee:
        if stored is None:
            data_to_learn_from(settings, tested, supplied)  # raises if there is too little
        return None, []
    model = open_referee(settings, tested, supplied.referee)
    if model is None:
        return None, []
    if stored is None:
        return referees.calibrated(model, settings, tested, supplied)
    calibration = Calibration.from_plain(stored.calibration) if stored.calibration else None
    return Referee(model, settings.referee_confidence, calibration), []


def _require_neurons_where_needed(settings: CampaignSettings, model: Classifier) -> None:
    """Raise if the campaign would be pointless on a model with no neurons. Otherwise it just measures less."""
    strategy = settings.strategy
    guide = settings.guide
    if strategy.needs_neurons:
        model.require_neurons(strategy.title)
    if not guide.needs_neurons:
        return
    if settings.budget.coverage_only or settings.budget.coverage is not None:
        model.require_neurons(f"A budget of {guide.spelling} coverage", Fix("set a budget of inputs or seconds"))
    if strategy.needs_guide:
        otherwise = Fix("use a survey", "strategy", "survey"), Fix("a guide that reads only logits", "guide", "novelty")
        model.require_neurons(f"{strategy.title} guided by {guide.spelling}", *otherwise)


def _gradient_user(settings: CampaignSettings) -> str | None:
    """The name of the strategy or the first mutator that needs gradients, if any does."""
    if settings.strategy.needs_gradient:
        return settings.strategy.title
    if not settings.strategy.mutates:
        return None
    return next((mutator.name for mutator in settings.mutators if mutator.kind == "gradient"), None)
