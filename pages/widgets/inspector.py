"""One finding in a dialog. The URL's `finding` parameter opens it, so every finding has a link."""

import numpy as np
import streamlit as st

from fuzzlens.export import png_name, to_png
from fuzzlens.records import Finding
from fuzzlens.runs import CampaignStore
from fuzzlens.runs.summary import plural
from fuzzlens.settings.numbers import in_levels
from pages.widgets import markup
from pages.widgets.frame import as_text
from pages.widgets.runs import short

_MOST_GAIN = 32


def open_finding(finding_id: int | None) -> None:
    if finding_id is not None:
        st.query_params["finding"] = str(finding_id)
        st.rerun()


def show_if_asked(store: CampaignStore) -> None:
    asked = st.query_params.get("finding")
    if asked is None:
        return
    finding = store.findings.get(int(asked)) if asked.isdecimal() and len(asked) < 19 else None
    if finding is None:
        st.toast(as_text(f"This run has no finding {asked[:20]!r}."))
        _close()
        return
    title = f"Finding {finding.id}: class {finding.label} read as {finding.prediction}"
    st.dialog(title, width="large", on_dismiss=_close)(_inspect)(store, finding)


def _close() -> None:
    st.query_params.pop("finding", None)


def amplified_difference(image: np.ndarray, original: np.ndarray) -> tuple[np.ndarray, int]:
    """An RGB picture of the change, orange where lighter and blue where darker, and the gain that makes it visible."""
    change = image.astype(np.int16) - original
    change = np.take_along_axis(change, np.abs(change).argmax(2)[..., None], 2)
    gain = min(_MOST_GAIN, 255 // max(1, int(np.abs(change).max())))
    hue = np.where(change > 0, (1, 0.62, 0), (0.34, 0.71, 1))
    return (np.abs(change) * gain * hue).round().astype(np.uint8), gain


def _inspect(store: CampaignStore, finding: Finding) -> None:
    if finding.superseded_by:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.info("A confirmed or clearly closer version of this failure came later.")
            if st.button(f"Open finding {finding.superseded_by}"):
                open_finding(finding.superseded_by)
    generated = finding.seed_id < 0
    if not generated:
        markup.figures(_pictures(store, finding))
    chain, facts = st.columns([1, 1], gap="large")
    with chain:
        if generated:
            markup.figures([_result(finding)])
        rows = [
            (f"{step}. {link.mutator}", ", ".join(f"{name} {value:g}" for name, value in link.parameters.items()))
            for step, link in enumerate(finding.lineage, start=1)
        ]
        markup.table(("Drawn from noise" if generated else "Chain of mutations", "Parameters"), rows, prose=True)
        st.download_button(
            "Download PNG", to_png(finding.image), png_name(finding), "image/png", on_click="ignore",
            icon=":material/download:",
        )  # fmt: skip
    with facts:
        _verdict(finding)
        if finding.peer_predictions:
            _answers(store, finding)
        st.markdown(
            f"The generator was asked for class {finding.label}. It has no seed." if generated else _distance(finding)
        )
        again = f" The same failure came {plural(finding.repeats, 'more time')}." if finding.repeats else ""
        st.caption(f"Found at input {finding.input:,}, with the wrong class {-finding.margin:.2g} logits ahead.{again}")


def _answers(store: CampaignStore, finding: Finding) -> None:
    setup = store.setup()
    assert setup is not None
    names = (f"{short(store.settings.model)} (under test)", *map(short, setup.peers))
    answers = zip(names, (finding.prediction, *finding.peer_predictions), strict=True)
    rows = [(name, f"{answer}, {'right' if answer == finding.label else 'wrong'}") for name, answer in answers]
    markup.table(("Model", "Answer"), rows, prose=True)


def _result(finding: Finding) -> tuple[np.ndarray, str, str]:
    return finding.image, f"Result: read as {finding.prediction}", f"{finding.confidence:.1%} sure, and wrong."


def _pictures(store: CampaignStore, finding: Finding) -> list[tuple[np.ndarray, str, str]]:
    seed = store.seed(finding.seed_id)
    difference, gain = amplified_difference(finding.image, seed.image)
    pictures = [
        (seed.image, f"Seed: read as {seed.prediction}", f"{seed.confidence:.1%} sure. Image {seed.id} of the data."),
        _result(finding),
        (difference, f"Difference, ×{gain}", "Orange is lighter than the seed, blue darker."),
    ]
    if finding.reference is not None and finding.l0:
        residue, gain = amplified_difference(finding.image, finding.reference)
        pictures.append((residue, f"Apart from the move, ×{gain}", "The pixel changes that the constraint limits."))
    return pictures


def _verdict(finding: Finding) -> None:
    if finding.verdict == "unchecked":
        st.info(f"**Unchecked.** This run had no referee, so judge by eye whether it still shows {finding.label}.")
        return
    support = f"gives {finding.label} a probability of {finding.referee_confidence:.1%}"
    if finding.verdict == "confirmed":
        st.success(f"**Confirmed.** The referee {support}. It is only a model too, so trust your eyes.")
    else:
        own = "" if finding.referee_prediction == finding.label else f", and reads it as {finding.referee_prediction}"
        st.warning(f"**Doubtful.** The referee {support}{own}. The image may no longer show its label.")


def _distance(finding: Finding) -> str:
    if not finding.l0:
        return "**Distance:** the seed was only moved, with no other change to its pixels."
    origin = "the seed" if finding.reference is None else "the moved seed"
    return (
        f"**Distance** from {origin}: {plural(finding.l0, 'value')} changed, by at most {in_levels(finding.linf)}; "
        f"L2 {finding.l2:.2f}."
    )
