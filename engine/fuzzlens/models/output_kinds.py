"""Finding by trial whether a model's scores are logits or probabilities, and refusing independent tags."""

from contextlib import suppress
from dataclasses import dataclass

import torch
from torch import Tensor

from fuzzlens.errors import ModelError
from fuzzlens.messages import Fix
from fuzzlens.models.endings import ActivationLog, Ending
from fuzzlens.models.forward import ForwardPass
from fuzzlens.models.network import Network
from fuzzlens.models.outputs import OutputKind

_EXAGGERATION = 1e4
_SATURATED = 0.01
_ROUNDING = 0.01  # of a sum of probabilities in half precision
_HALF_STEP = 0.5 / 255  # how far a probability moves when it is quantised to a byte
_LEAST_SPAN_OF_TAGS = 0.5  # a tag is on for some images and off for others, where a similarity hardly moves


@dataclass(frozen=True)
class ScoreKind:
    """What a model's scores are, whether that is only a guess, and the sigmoid or softmax that they came from."""

    kind: OutputKind
    is_guess: bool = False
    ending: Ending | None = None


def find_kind(forward: ForwardPass, pixels: Tensor, noise: Tensor) -> ScoreKind:
    """The kind of the scores, from those of some images and of as many with random pixels."""
    network = forward.network
    scores = forward.scores(pixels.clone())
    is_wide = scores.shape[1] > 1
    given = OutputKind(network.output_kind) if network.output_kind else None
    if network.follows_old_rules:
        if given or is_wide or network.follows_first_rules:
            return ScoreKind(given or OutputKind.of(scores))
        return _kind_of_one_output(forward, scores, noise)
    if given is OutputKind.LOGITS:
        return ScoreKind(given)
    if not _are_shares(scores):
        if given and is_wide:
            raise ModelError(
                f"The scores of {network.name} run from {scores.min():.3g} to {scores.max():.3g}, so they are no "
                "probabilities.",
                Fix("say that they are logits", "output_kind", "logits"),
            )
        if is_wide and network.sign_of_tags:
            _refuse_tags(network, network.sign_of_tags, OutputKind.LOGITS)
        return ScoreKind(given or OutputKind.LOGITS)

    ending, has_softmax = _find_ending(forward, torch.cat([pixels, noise]))
    if not given and ending and ending.gives_tags:
        _refuse_tags(network, f"{network.name} ends in a sigmoid for each output", OutputKind.PROBABILITIES)
    if given or ending:
        return ScoreKind(OutputKind.PROBABILITIES, ending=ending)
    if is_wide:
        return _kind_of_several_outputs(forward, scores, noise, has_softmax=has_softmax)
    return _kind_of_one_output(forward, scores, noise)


def _are_shares(scores: Tensor) -> bool:
    return bool(((scores >= 0) & (scores <= 1 + _ROUNDING)).all())


def _find_ending(forward: ForwardPass, pixels: Tensor) -> tuple[Ending | None, bool]:
    """The model's ending, and whether it takes a softmax over at least as many classes as it returns."""
    try:
        with ActivationLog() as log:
            scores = forward.scores(pixels)
    except Exception:  # a few operators refuse to be watched, and a model may refuse noise
        return None, False
    has_softmax = any(not found.is_sigmoid and found.width >= scores.shape[1] for found in log.activations(scores))
    return Ending.find(log, scores), has_softmax


def _extreme_scores(forward: ForwardPass, noise: Tensor) -> Tensor | None:
    """The scores far outside the range of pixels, where a logit does not stay between 0 and 1 by chance."""
    with suppress(Exception):  # the model may check its input
        return forward.scores(_EXAGGERATION * torch.cat([noise, -noise]))
    return None


def _kind_of_one_output(forward: ForwardPass, scores: Tensor, noise: Tensor) -> ScoreKind:
    if OutputKind.of(scores) is OutputKind.LOGITS:
        return ScoreKind(OutputKind.LOGITS)
    extremes = _extreme_scores(forward, noise)
    if extremes is None:
        return ScoreKind(OutputKind.PROBABILITIES, is_guess=True)
    extremes = extremes.nan_to_num(0.5)
    if OutputKind.of(extremes) is OutputKind.LOGITS:
        return ScoreKind(OutputKind.LOGITS)
    saturates = ((extremes < _SATURATED) | (extremes > 1 - _SATURATED)).any()
    return ScoreKind(OutputKind.PROBABILITIES, is_guess=not saturates)


def _kind_of_several_outputs(forward: ForwardPass, scores: Tensor, noise: Tensor, *, has_softmax: bool) -> ScoreKind:
    """The kind of scores that lie between 0 and 1, and come from no activation that can be seen."""
    network = forward.network
    extremes = _extreme_scores(forward, noise)
    probed = scores if extremes is None else torch.cat([scores, extremes[extremes.isfinite().all(1)]])
    if not _are_shares(probed):
        return ScoreKind(OutputKind.of(scores))
    is_over_one = (probed.sum(1) > 1 + _ROUNDING + _HALF_STEP * (probed > 0).sum(1)).any()
    is_under_one = (scores.sum(1) < 1 - _ROUNDING - _HALF_STEP * scores.shape[1]).any()
    if not is_over_one and (has_softmax or not is_under_one):  # a model may return only some of a softmax's classes
        return ScoreKind(OutputKind.PROBABILITIES)
    span = (probed.amax(0) - probed.amin(0)).max().item()
    if span < _LEAST_SPAN_OF_TAGS:
        return ScoreKind(OutputKind.LOGITS, is_guess=span > 0)
    sign = f"The scores of {network.name} lie between 0 and 1 and do not add up to 1"
    _refuse_tags(network, sign, OutputKind.PROBABILITIES)
    return ScoreKind(OutputKind.PROBABILITIES)


def _refuse_tags(network: Network, sign: str, kind: OutputKind) -> None:
    """Judged by its largest output alone, such a model would pass wherever it lost or gained another tag."""
    if network.is_beside:
        return  # it has the classes of the model under test, which are one choice
    raise ModelError(
        f"{sign}, so its outputs seem to be independent tags (multi-label). FuzzLens judges one class for each image.",
        "Test one tag at a time: as the model, give a function that returns that tag alone, as in "
        "`def first_tag(images): return model(images)[:, 0]`, with labels of 0 and 1 for that tag.",
        Fix("if every image has exactly one class, say that they are one choice", "output_kind", kind.value),
    )
