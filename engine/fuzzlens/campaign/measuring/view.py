"""Main weaknesses in words and pictures."""

from dataclasses import replace

from fuzzlens.campaign.lineages import cause_named
from fuzzlens.campaign.measuring.record import MainWeakness, MainWeaknesses
from fuzzlens.campaign.sentences import NOT_A_RATE, untested_sentence
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.campaign.weaknesses import untested_classes
from fuzzlens.messages import Message
from fuzzlens.records import GENERATION, Setup
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.stats.intervals import with_interval
from fuzzlens.text import join_truncated, listed, plural
from fuzzlens.views.view import Example, Gallery, Picture

_NAMED_CLASSES = 6


def sentence(weakness: MainWeakness, setup: Setup) -> str:
    """As in `Under fog at severity 2, 31% (24–39%) of the images of forest turn into street.`"""
    images = "the generated images" if GENERATION in weakness.needs else "the images"
    if weakness.names_classes:
        images += f" of {_true_classes(weakness, setup)}"
    elif weakness.prediction is not None:
        images += " of the other classes"
    share = f"{with_interval(weakness.estimate)} of {images}"
    if GENERATION in weakness.needs:
        outcome = "misread" if weakness.prediction is None else f"read as {setup.class_name(weakness.prediction)}"
        return f"{share} are {outcome}."
    outcome = "are misread" if weakness.prediction is None else f"turn into {setup.class_name(weakness.prediction)}"
    change = listed([cause_named(name) for name in weakness.needs])
    strength = f" at severity {weakness.severity:g}" if weakness.severity else ""
    only_together = ", though not under either alone" if len(weakness.needs) > 1 else ""
    return f"Under {change}{strength}, {share} {outcome}{only_together}."


def _true_classes(weakness: MainWeakness, setup: Setup) -> str:
    names = [setup.class_name(label) for label in weakness.labels]
    return listed(names) if len(names) <= _NAMED_CLASSES else join_truncated(names, _NAMED_CLASSES - 1)


def _title(weakness: MainWeakness, setup: Setup) -> str:
    members = MutatorSettings.members
    titles = [
        members[name].title if name in members else name.replace("_", " ").capitalize() for name in weakness.needs
    ]
    outcome = "any class" if weakness.prediction is None else setup.class_name(weakness.prediction)
    return f"{' + '.join(titles)} → {outcome}"


def _heading(weakness: MainWeakness, label: int, answer: int, setup: Setup) -> str:
    """A picture's true class, and its answer unless the row's title has that."""
    true_class = setup.class_name(label)
    return f"{true_class} → {setup.class_name(answer)}" if weakness.prediction is None else true_class


def main_weakness_rows(measured: MainWeaknesses, setup: Setup) -> Gallery:
    """A row of different images for each. `measured` must have its pictures."""
    rows = []
    for number, weakness in enumerate(measured.weaknesses):
        pictures = [
            Picture(image, _heading(weakness, label, answer, setup))
            for image, (label, answer) in zip(measured.pictures_of(number), weakness.examples, strict=True)
        ]
        marks = [] if weakness.checked else ["unchecked"]
        rows.append(Example(pictures, _title(weakness, setup), sentence(weakness, setup), marks))
    return Gallery(rows, "rows", title="Main weaknesses", caption=basis(measured))


def basis(measured: MainWeaknesses) -> str:
    """What the rates rest on, or why there are none."""
    if measured.problem:
        return measured.problem
    images = f"{plural(measured.images, 'image')} that the search had not used"
    if not measured.weaknesses and not measured.unrecognised:
        return f"Nothing found: on {images}, none of the search's weaknesses came back three times."
    text = f"Measured on up to {images}, counting those that the model gets right unchanged. The most harmful is first."
    if not measured.weaknesses:
        text = f"No weakness held on {images}."
    if measured.unrecognised:
        verb = "is" if measured.unrecognised == 1 else "are"
        text += f" {measured.unrecognised} {verb} left out, because the referee no longer sees the label."
    return text


def leading_rows(store: CampaignStore, setup: Setup) -> Gallery | None:
    """A run's main weaknesses, if it has any."""
    measured = MainWeaknesses.of(store, with_pictures=True)
    if not measured or not measured.weaknesses:
        return None
    rows = main_weakness_rows(measured, setup)
    return replace(rows, caption=Message(rows.caption, untested_sentence(untested_classes(store, setup), setup)))


def why_only_examples(store: CampaignStore, setup: Setup) -> str:
    """What to say over a search's own findings, where no main weakness leads them."""
    measured = MainWeaknesses.of(store)
    examples = f"These are examples. {NOT_A_RATE}" if store.findings.count() else ""
    untested = untested_sentence(untested_classes(store, setup), setup)
    return Message(basis(measured) if measured else "", examples, untested)
