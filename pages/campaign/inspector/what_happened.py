"""The inspector's first tab, which needs only what the run has stored."""

from collections.abc import Sequence

import streamlit as st

from fuzzlens import library
from fuzzlens.campaign.lineages import change_sentence, unbounded_cause
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.pictures import amplified_difference
from fuzzlens.records import NO_SEED, Finding, Mutation, Seed, Setup
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.text import plural
from pages.campaign.address import seed_name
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
        seed = store.seed(finding.seed_id)
        _before_and_after(seed, seed_name(store, seed.id), finding, setup)
        lineage_table(finding.lineage, "Lineage")
        if len(finding.lineage) > 1 and finding.needed:
            sentences.append(_cause_sentence(finding))
        sentences.append(as_text(change_sentence(finding, seed)))
    if finding.peer_predictions:
        _peers_table(finding, setup)
    sentences.append(f"Found at input {finding.input:,}, with the wrong class {-finding.margin:.2g} logits ahead.")
    if finding.repeats:
        sentences.append(f"The same failure came {plural(finding.repeats, 'more time')}.")
    st.caption(" ".join(sentences))


def lineage_table(lineage: Sequence[Mutation], title: str) -> None:
    rows = []
    for step, mutation in enumerate(lineage, start=1):
        member = MutatorSettings.members.get(mutation.mutator)
        cap = " at most" if member and member.seeks_least_change else ""
        parameters = ", ".join(f"{name}{cap} {value:g}" for name, value in mutation.parameters.items())
        rows.append((f"{step}. {mutation.mutator}", parameters))
    numbers.table((title, "Parameters"), rows, numeric=False)


def _peers_table(finding: Finding, setup: Setup) -> None:
    rows = []
    for peer, answer in zip(setup.peers, finding.peer_predictions, strict=True):
        outcome = "right" if answer == finding.label else "wrong"
        rows.append((library.title(peer), f"{setup.class_name(answer)}, {outcome}"))
    numbers.table(("Peer", "Answer"), rows, numeric=False)


def _before_and_after(seed: Seed, name: str, finding: Finding, setup: Setup) -> None:
    seed_column, result_column, difference_column = st.columns(3, gap="medium")
    with seed_column:
        figures([LargePicture(seed.image, name)], _FIGURE_WIDTH)
        numbers.top_five(seed.top, finding.label, setup.class_name)
    with result_column:
        figures([LargePicture(finding.image, "Result")], _FIGURE_WIDTH)
        numbers.top_five(finding.top, finding.label, setup.class_name)
    with difference_column:
        figures([_difference(seed, finding)], _FIGURE_WIDTH)


def _difference(seed: Seed, finding: Finding) -> LargePicture:
    # Where the seed was moved or fogged as well, that would drown out a change to single pixels.
    if finding.reference is not None and finding.l0:
        title = f"Apart from {unbounded_cause(finding.lineage)}"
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
