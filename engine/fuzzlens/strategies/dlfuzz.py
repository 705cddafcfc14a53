"""DLFuzz (Guo et al., 2018): faint steps towards the runner-up classes and a few chosen neurons."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fuzzlens.coverage.activation import scale_layer
from fuzzlens.coverage.kernels import above
from fuzzlens.models import Classifier, Reading
from fuzzlens.models.pixels import to_bytes, to_unit
from fuzzlens.mutators.attacks import GRADIENT_PASSES
from fuzzlens.records import Arrays
from fuzzlens.settings.constraints import L2Settings
from fuzzlens.settings.strategies import DlFuzzSettings
from fuzzlens.strategies.base import Allowance, Outcome, Proposal, SearchContext, draw_columns
from fuzzlens.strategies.lineages import OPERATOR, Operator, operators_of
from fuzzlens.strategies.walks import STEPS, Walks

SELECTIONS = ("often", "rarely", "heavy", "near")
THRESHOLD = 0.5  # of a neuron scaled within its layer, above which it counts as active
_NEAR_LOW = THRESHOLD - 0.2
_NEAR_HIGH = THRESHOLD + 0.25
_RUNNERS_UP = 4
_HEAVY_SHARE = 0.1
_SHARED_STATE = ("visits", "active")  # every other array has a row for each walk


class DlFuzz(Walks[DlFuzzSettings], settings=DlFuzzSettings):
    """Walks that ascend ½·Σ z[runners-up] − z[c] + λ·Σ (the guide's objective for each chosen neuron).

    z is the logits and c the seed's class. Each row of the batch has a first-in, first-out queue of images to start
    from, for its current seed. An input joins it if it gained coverage and is still within the L2 bound. At λ = 0
    no gain is asked for, so that the baseline is blind to coverage and still searches as deep.

    The pass that reads an input also gives the `direction` of the step after it. Only a walk's first step needs a
    gradient of its own, and its last reading needs none. New walks wait until they fill half the batch, so that most
    walks take those steps together.
    """

    def __init__(self, settings: DlFuzzSettings, context: SearchContext) -> None:
        neurons = context.guide.space.size
        self._target_count = min(settings.neurons, neurons)
        super().__init__(settings, context, targets=self._target_count, parameters=1)
        self._selections = [name for name in SELECTIONS if settings.selection in (name, "any")]
        aims = [f"{name} neurons" for name in self._selections] if settings.guided else ["no neurons"]
        self.operators = [Operator(aim, ["steps"]) for aim in aims]
        self._runner_up_count = min(_RUNNERS_UP, context.model.classes - 1)
        self._is_heavy = _heavy_neurons(context.model)
        self._step = min(settings.step, _longest_step(context))

        size = context.batch_size
        seeds = context.seeds
        self.host["queued"] = np.zeros(size, np.int64)  # images that have joined each queue
        self.host["taken"] = np.zeros(size, np.int64)  # and that have left it
        self.host["queued steps"] = np.zeros((size, settings.queue))  # each queued image's steps from the seed
        self.device["queue"] = seeds.new_zeros((size, settings.queue, *seeds.shape[1:]))
        self.device["direction"] = torch.zeros_like(self.device["position"])
        self.device["rivals"] = seeds.new_zeros((size, self._runner_up_count), dtype=torch.long)
        self.device["active"] = seeds.new_zeros(neurons, dtype=torch.long)  # how often each neuron has been active

    def propose(self, rng: np.random.Generator, allowance: Allowance) -> Proposal | None:
        self._take_first_seeds(rng)
        stepping = self._arrange_walks(int(min(self.context.batch_size, allowance.inputs)))
        ages = self.host["age"][:stepping]
        any_goes_on = (ages + 1 < self.settings.steps).any()
        passes = np.full(stepping, GRADIENT_PASSES if any_goes_on else 1)
        passes[ages == 0] += GRADIENT_PASSES
        count = allowance.affords(passes)
        if count == 0:
            return None

        seeds, labels, fresh = self._upload_walks(count)
        position = self.device["position"][:count]
        direction = self.device["direction"][:count]
        starting = slice(np.count_nonzero(ages[:count] == 0))
        if starting.stop:
            pixels = position[starting].clone()
            _, direction[starting] = self._read_with_gradient(pixels, labels[starting], fresh[starting], rng)

        moved = self.move(rng, position, direction)
        images = to_bytes(moved)
        reading = None
        if any_goes_on:
            reading, direction[:] = self._read_with_gradient(to_unit(images), labels, torch.zeros_like(fresh))
        position.copy_(moved)  # last, since a pass that runs out of memory is tried again
        return replace(self._count_step(images, seeds, labels, passes[:count]), reading=reading)

    def _arrange_walks(self, count: int) -> int:
        """Of the first `count` walks, put those that step now first, led by those that start. Returns their number."""
        is_fresh = self.host["age"][:count] == 0
        waiting = int(is_fresh.sum())
        if 2 * waiting >= count:
            self._reorder(np.argsort(~is_fresh, kind="stable"))
            return count
        self._reorder(np.argsort(is_fresh, kind="stable"))
        return count - waiting

    def _reorder(self, order: np.ndarray) -> None:
        count = len(order)
        if np.array_equal(order, np.arange(count)):
            return
        for name, array in self.host.items():
            if name not in _SHARED_STATE:
                array[:count] = array[order]
        device_order = self.context.upload(order)
        for name, tensor in self.device.items():
            if name not in _SHARED_STATE:
                tensor[:count] = tensor.index_select(0, device_order)

    def take_up(self, rng: np.random.Generator, walks: np.ndarray) -> None:
        self.host["link"][walks, OPERATOR] = rng.integers(len(self.operators), size=len(walks))
        self.host["queued"][walks] = 0
        self.host["taken"][walks] = 0

    def choose_neurons(self, rng: np.random.Generator, reading: Reading) -> Tensor:
        scaled = torch.cat([scale_layer(reading.neurons[:, span]) for span in self.context.guide.spans], 1)
        times_active = self.device["active"]
        times_active += above(scaled, THRESHOLD).sum(0)
        weights_by_rule = {
            "often": times_active,
            "rarely": times_active.max() - times_active,
            "heavy": self._is_heavy,
            "near": (scaled > _NEAR_LOW) & (scaled < _NEAR_HIGH),
        }
        weights = torch.stack([weights_by_rule[name].float().expand_as(scaled) for name in self._selections])
        rule_of_walk = operators_of(self.host["link"][: len(scaled)])
        rules, walks = self.context.upload(np.stack([rule_of_walk, np.arange(len(scaled))]))
        return draw_columns(self.context, rng, weights[rules, walks], self._target_count)

    def wrongness(self, pixels: Tensor, reading: Reading, labels: Tensor, fresh: Tensor) -> Tensor:
        wrong_logits = reading.logits.detach().scatter(1, labels[:, None], -torch.inf)
        runners_up = self.hold("rivals", wrong_logits.topk(self._runner_up_count).indices, fresh)
        return reading.logits.gather(1, runners_up).sum(1) / 2 - reading.logits.gather(1, labels[:, None])[:, 0]

    def move(self, rng: np.random.Generator, position: Tensor, direction: Tensor) -> Tensor:
        return (position + self._step * direction).clamp(0, 1)

    def observe(self, rng: np.random.Generator, proposal: Proposal, outcome: Outcome) -> None:
        self._enqueue(proposal, outcome)
        ended = np.flatnonzero(self.spent(outcome, self.settings.steps))
        has_queued_image = self.host["taken"][ended] < self.host["queued"][ended]
        self._start_from_queues(ended[has_queued_image])
        self.next_seeds(rng, ended[~has_queued_image])

    def _enqueue(self, proposal: Proposal, outcome: Outcome) -> None:
        has_room = self.host["queued"][: len(outcome.valid)] < self.settings.queue
        eligible = outcome.valid & has_room
        if self.settings.guided:
            eligible &= outcome.gain > 0
        if not eligible.any():
            return
        on_host = outcome.proposal or proposal
        candidates = torch.from_numpy(np.flatnonzero(eligible))
        seeds = on_host.references.flatten(1).index_select(0, candidates).float()
        distances = (on_host.images.flatten(1).index_select(0, candidates) - seeds).norm(dim=1)
        within_bound = distances < self.settings.bound * seeds.norm(dim=1)
        walks = candidates[within_bound].numpy()
        places = self.host["queued"][walks]
        device_walks, device_places = self.context.upload(np.stack([walks, places]))
        self.device["queue"][device_walks, device_places] = proposal.images[device_walks]
        self.host["queued steps"][walks, places] = self.host["link"][walks, STEPS]
        self.host["queued"][walks] += 1

    def _start_from_queues(self, walks: np.ndarray) -> None:
        places = self.host["taken"][walks]
        device_walks, device_places = self.context.upload(np.stack([walks, places]))
        self.start(walks, self.device["queue"][device_walks, device_places])
        self.host["link"][walks, STEPS] = self.host["queued steps"][walks, places]
        self.host["taken"][walks] += 1

    def restore(self, state: Arrays, journal: Sequence[Arrays]) -> None:
        super().restore(state, journal)
        if "device/direction" not in state:  # a run of format 1 took the gradient at the start of each step
            _, labels, fresh = self._upload_walks(self.context.batch_size)
            pixels = self.device["position"].clone()
            _, self.device["direction"] = self._read_with_gradient(pixels, labels, torch.zeros_like(fresh))


def _longest_step(context: SearchContext) -> float:
    """The root mean square of a step that goes halfway to the edge of an L2 constraint.

    A step's length grows with the image, so one that suits a digit would take a photograph outside at once.
    """
    if not isinstance(context.constraint, L2Settings):
        return math.inf
    return context.constraint.radius / 2 / math.sqrt(context.seeds[0].numel())


def _heavy_neurons(model: Classifier) -> Tensor:
    """1 for the tenth of the neurons with the largest mean incoming weight, where that is positive, and else 0."""
    weights = model.incoming_weights()
    heaviest = weights.topk(math.ceil(_HEAVY_SHARE * len(weights)))
    return torch.zeros_like(weights).scatter_(0, heaviest.indices, (heaviest.values > 0).float())
