"""DLFuzz (Guo et al., 2018): faint steps towards the runner-up classes and a few chosen neurons."""

import math

import numpy as np
import torch
from torch import Tensor

from fuzzlens.coverage.activation import scale_layer
from fuzzlens.models import Reading
from fuzzlens.settings.strategies import DlFuzzSettings
from fuzzlens.strategies.base import Operator, Outcome, Proposal, SearchContext
from fuzzlens.strategies.walks import Walks, draw_columns

SELECTIONS = ("often", "rarely", "heavy", "near")
THRESHOLD = 0.5  # of a neuron scaled within its layer, above which it counts as active
_BAND = (THRESHOLD - 0.2, THRESHOLD + 0.25)
_RUNNERS_UP = 4
_HEAVY_SHARE = 0.1


class DlFuzz(Walks[DlFuzzSettings], settings=DlFuzzSettings):
    """Ascends ½·Σ z[runners-up] − z[c] + λ·Σ (the guide's objective for each chosen neuron).

    Each place in the batch has a first-in, first-out queue for its current seed. An input joins it if it gained
    coverage and is still within the L2 bound. At λ = 0 the gain is not asked for, so that the baseline is blind to
    coverage and still searches as deep.
    """

    def __init__(self, settings: DlFuzzSettings, context: SearchContext) -> None:
        size, seeds, neurons = context.batch_size, context.seeds, context.guide.space.size
        self._count = min(settings.neurons, neurons)
        super().__init__(settings, context, targets=self._count, parameters=1)
        self._selections = [name for name in SELECTIONS if settings.selection in (name, "any")]
        names = [f"{name} neurons" for name in self._selections] if settings.guided else ["no neurons"]
        self.operators = [Operator(name, ["steps"]) for name in names]
        self._rivals = min(_RUNNERS_UP, context.model.classes - 1)
        heaviest = context.model.incoming_weights().topk(math.ceil(_HEAVY_SHARE * neurons))
        self._heavy = heaviest.values.new_zeros(neurons).scatter_(0, heaviest.indices, (heaviest.values > 0).float())
        self.host |= {name: np.zeros(size, np.int64) for name in ("queued", "taken")}
        self.host["queued steps"] = np.zeros((size, settings.queue))
        self.device |= {
            "queue": seeds.new_zeros((size, settings.queue, *seeds.shape[1:])),
            "rivals": seeds.new_zeros((size, self._rivals), dtype=torch.long),
            "active": seeds.new_zeros(neurons, dtype=torch.long),
        }

    def take_up(self, rng: np.random.Generator, walks: np.ndarray) -> None:
        self.host["link"][walks, 0] = rng.integers(len(self.operators), size=len(walks))
        self.host["queued"][walks] = self.host["taken"][walks] = 0

    def choose_neurons(self, rng: np.random.Generator, reading: Reading) -> Tensor:
        scaled = torch.cat([scale_layer(reading.neurons[:, span]) for span in self.context.guide.spans], 1)
        active = self.device["active"].add_((scaled > THRESHOLD).sum(0))
        near = (scaled > _BAND[0]) & (scaled < _BAND[1])
        rules = dict(zip(SELECTIONS, (active, active.max() - active, self._heavy, near), strict=True))
        weights = torch.stack([rules[name].float().expand_as(scaled) for name in self._selections])
        chosen = self.context.upload(
            np.stack([self.host["link"][: len(scaled), 0].astype(np.int64), range(len(scaled))])
        )
        return draw_columns(self.context, rng, weights[chosen[0], chosen[1]], self._count)

    def wrongness(self, pixels: Tensor, reading: Reading, labels: Tensor, fresh: Tensor) -> Tensor:
        logits, labels = reading.logits, labels[:, None]
        rivals = self.hold("rivals", logits.detach().scatter(1, labels, -torch.inf).topk(self._rivals).indices, fresh)
        return logits.gather(1, rivals).sum(1) / 2 - logits.gather(1, labels)[:, 0]

    def move(self, rng: np.random.Generator, position: Tensor, direction: Tensor) -> Tensor:
        return (position + self.settings.step * direction).clamp(0, 1)

    def observe(self, rng: np.random.Generator, proposal: Proposal, outcome: Outcome) -> None:
        self._enqueue(proposal, outcome)
        ended = np.flatnonzero(self.spent(outcome, self.settings.steps))
        waiting = self.host["taken"][ended] < self.host["queued"][ended]
        self._dequeue(ended[waiting])
        self.next_seeds(rng, ended[~waiting])

    def _enqueue(self, proposal: Proposal, outcome: Outcome) -> None:
        worthy = outcome.valid & (self.host["queued"][: len(outcome.valid)] < self.settings.queue)
        if self.settings.guided:
            worthy &= outcome.gain > 0
        if not worthy.any():
            return
        seeds = proposal.references.flatten(1).float()
        near = (proposal.images.flatten(1) - seeds).norm(dim=1) < self.settings.bound * seeds.norm(dim=1)
        walks = np.flatnonzero(worthy & near.cpu().numpy())
        places = self.host["queued"][walks]
        rows, columns = self.context.upload(np.stack([walks, places]))
        self.device["queue"][rows, columns] = proposal.images[rows]
        self.host["queued steps"][walks, places] = self.host["link"][walks, 2]
        self.host["queued"][walks] += 1

    def _dequeue(self, walks: np.ndarray) -> None:
        places = self.host["taken"][walks]
        rows, columns = self.context.upload(np.stack([walks, places]))
        self.start(walks, self.device["queue"][rows, columns])
        self.host["link"][walks, 2] = self.host["queued steps"][walks, places]
        self.host["taken"][walks] += 1
