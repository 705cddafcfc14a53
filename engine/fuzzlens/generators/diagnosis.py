"""What a generator's scores say has gone wrong, and what to change in its training."""

from fuzzlens.gan.scores import GeneratorScores
from fuzzlens.generators.settings import USUAL_LEARN_STEPS, GeneratorSettings
from fuzzlens.messages import Fix, Message
from fuzzlens.text import plural

COLLAPSED = 0.3  # the spread below which a generator has collapsed
IGNORED = 0.5  # the share drawn as asked below which it ignores its label


def diagnose(
    now: GeneratorScores,
    *,
    steered: bool,
    before_steering: GeneratorScores | None = None,
    settings: GeneratorSettings | None = None,
) -> list[str]:
    """What has gone wrong with a generator, in plain words.

    `before_steering` are the scores of its first stage. A fault that they show too is not the steering's.
    `settings` are those of its training.
    """
    notes: list[str] = []
    if _has_collapsed(now):
        if steered and not (before_steering and _has_collapsed(before_steering)):
            remedy = "Lower λ1 or raise the anchor."
        else:
            remedy = _first_stage_remedy(settings, "Train for longer, or with another random seed.")
        notes.append(
            Message(
                f"The generator has collapsed: in some class its images vary only {now.spread:.0%} as much as real "
                "ones, so its failures are a few images over and over.",
                remedy,
            )
        )
    if _ignores_label(now):
        if steered and not (before_steering and _ignores_label(before_steering)):
            remedy = _steering_remedy(settings)
        else:
            remedy = _first_stage_remedy(settings, "Train for longer, or on more images.")
        notes.append(
            Message(
                f"The generator ignores its label: only {now.drawn_as_asked:.0%} of its images show the class asked "
                "for, so most of its errors are not the model's fault.",
                remedy,
            )
        )
    return notes


def _has_collapsed(scores: GeneratorScores) -> bool:
    return scores.spread is not None and scores.spread < COLLAPSED


def _ignores_label(scores: GeneratorScores) -> bool:
    return scores.drawn_as_asked < IGNORED


def _steering_remedy(settings: GeneratorSettings | None) -> str:
    if settings and settings.objective.kind == "bounded":
        return Message(Fix("lower λ1", "lambda1"), Fix("raise the weight of keeping the label", "keeper"))
    return "Use the bounded objective, or lower λ1."


def _first_stage_remedy(settings: GeneratorSettings | None, otherwise: str) -> str:
    if settings is None:
        return otherwise
    if settings.reuse:
        return f"The reused generator {settings.reuse} had not learnt the data. Reuse another, or none."
    usual = USUAL_LEARN_STEPS.get(settings.architecture, min(USUAL_LEARN_STEPS.values()))
    if settings.learn_steps and settings.learn_steps < usual:
        steps = plural(settings.learn_steps, "step")
        return f"It had too few steps to learn the data: {steps}, where {usual:,} are usual. Give it more."
    return otherwise
