"""The inspector's first tab, which needs only what the run has stored."""

from collections.abc import Sequence

import streamlit as st

from fuzzlens import library
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.pictures import amplified_difference
from fuzzlens.records import NO_SEED, Finding, Mutation, Seed, Setup
from fuzzlens.settings.numbers import in_levels
from fuzzlens.text import plural
from pages.components import numbers
from pages.components.messages import as_text
from pages.components.pictures import LargePicture, figures

_FIGURE_WIDTH = 150


def what_happened(store: CampaignStore, setup: Setup, finding: Finding) -> None:
    sentences = []
    if finding.seed_id == NO_SEED:
        numbers.top_five(finding.top, finding.label, setup.class_name, title="The model's answer")
        st.markdown(f"The generator was asked for {as_text(setup.class_name(finding.label))}. It has no seed.")
        lineage_table(finding.lineage, "Drawn from noise")
    else:
        _before_and_after(store.seed(finding.seed_id), finding, setup)
        lineage_table(finding.lineage, "Lineage")
        if len(finding.lineage) > 1 and finding.needed:
            sentences.append(_cause_sentence(finding))
        sentences.append(_distance_sentence(finding))
    if finding.peer_predictions:
        _peers_table(finding, setup)
    sentences.append(f"Found at input {finding.input:,}, with the wrong class {-finding.margin:.2g} logits ahead.")
    if finding.repeats:
        sentences.append(f"The same failure came {plural(finding.repeats, 'more time')}.")
    st.caption(" ".join(sentences))


def lineage_table(lineage: Sequence[Mutation], title: str) -> None:
    rows = []
    for step, mutation in enumerate(lineage, start=1):
        parameters = ", ".join(f"{name} {value:g}" for name, value in mutation.parameters.items())
        rows.append((f"{step}. {mutation.mutator}", parameters))
    numbers.table((title, "Parameters"), rows, numeric=False)


def _peers_table(finding: Finding, setup: Setup) -> None:
    rows = []
    for peer, answer in zip(setup.peers, finding.peer_predictions, strict=True):
        outcome = "right" if answer == finding.label else "wrong"
        rows.append((library.title(peer), f"{setup.class_name(answer)}, {outcome}"))
    numbers.table(("Peer", "Answer"), rows, numeric=False)


def _before_and_after(seed: Seed, finding: Finding, setup: Setup) -> None:
    seed_column, result_column, difference_column = st.columns(3, gap="medium")
    with seed_column:
        figures([LargePicture(seed.image, f"Seed {seed.id}")], _FIGURE_WIDTH)
        numbers.top_five(seed.top, finding.label, setup.class_name)
    with result_column:
        figures([LargePicture(finding.image, "Result")], _FIGURE_WIDTH)
        numbers.top_five(finding.top, finding.label, setup.class_name)
    with difference_column:
        figures([_difference(seed, finding)], _FIGURE_WIDTH)


def _difference(seed: Seed, finding: Finding) -> LargePicture:
    # Where the seed was both moved and changed, the move would drown out the change.
    if finding.reference is not None and finding.l0:
        title = "Apart from the move"
        image, gain = amplified_difference(finding.image, finding.reference)
    else:
        title = "Difference"
        image, gain = amplified_difference(finding.image, seed.image)
    return LargePicture(image, f"{title}, ×{gain}", "Orange is lighter, blue darker.")


def _cause_sentence(finding: Finding) -> str:
    steps = " and ".join(str(position + 1) for position in finding.needed)
    if len(finding.needed) == 1:
        return f"Step {steps} alone gives the same failure."
    return f"It needs steps {steps} together, and fails in this way under none of them alone."


def _distance_sentence(finding: Finding) -> str:
    if not finding.l0:
        return "The seed was only moved, with no other change to its pixels."
    origin = "the seed" if finding.reference is None else "the moved seed"
    size = f"by at most {in_levels(finding.linf)}; L2 {finding.l2:.2f}"
    return f"Against {origin}, {plural(finding.l0, 'value')} changed, {size}."
