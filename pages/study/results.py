"""A study's results, as far as they go: the heat map and verdict, and then one row or column in detail."""

from collections.abc import Hashable, Mapping
from functools import partial

import streamlit as st

from fuzzlens import library
from fuzzlens.runs.api import ExportFormat
from fuzzlens.study.analysis import Analysis, Study
from fuzzlens.study.heat_map import heat_map
from fuzzlens.study.measures import MEASURES
from fuzzlens.study.results import everything
from fuzzlens.study.verdicts import verdicts
from fuzzlens.views.csv_tables import rows_to_csv
from pages.components import layout, markup, watching
from pages.components.messages import as_text
from pages.study.address import StudyAddress
from pages.study.details import details

_EXPORTS = {"cells": "Every cell's results", "comparisons": "Every comparison, over all models"}
_VERDICT_HELP = (
    "Clear means p < 0.05 in an exact rank-sum test within each model, after Holm's correction for all the comparisons "
    "of that kind. No clear difference does not mean that there is none."
)


def study_results(address: StudyAddress, study: Study, formats: Mapping[str, ExportFormat]) -> None:
    """`formats` are more to export."""
    with layout.row():
        analysis = _choose_analysis(address, study)
        st.space("stretch")
        if study.results:
            tables = {
                f"-{name}.csv": ExportFormat(title, partial(_csv, study, name)) for name, title in _EXPORTS.items()
            }
            watching.export_menu({**formats, **tables}, f"study-{address.run}")
    left, right = st.columns([64, 36], gap="medium")
    with left, st.container(key="study-grid"):
        markup.show(heat_map(analysis))
    with right:
        _verdict(analysis)
    details(address, analysis)


def _choose_analysis(address: StudyAddress, study: Study) -> Analysis:
    titles = {name: Analysis(study, measure).title for name, measure in study.measures.items()}
    measure = address.select("measure", "Measure", titles, width=300)
    models = study.settings.models
    if len(models) > 1:
        model_titles = {model: as_text(library.title(model)) for model in models}
        if chosen := address.switch("model", "Models", {"": "All models", **model_titles}):
            models = (chosen,)
    version = (address.run, study.settings.model_dump_json(), len(study.results))
    return _analysis(version, measure, models, study)


@st.cache_resource(max_entries=32, show_spinner=False)
def _analysis(version: Hashable, measure: str, models: tuple[str, ...], _study: Study) -> Analysis:
    """Kept until the study's `version` changes, so that its rank-sum tests are not run again on every tick."""
    return Analysis(_study, MEASURES[measure], models)


def _csv(study: Study, table: str) -> bytes:
    return rows_to_csv(everything(study)[table])


def _verdict(analysis: Analysis) -> None:
    st.subheader("Verdict", help=_VERDICT_HELP)
    paragraphs = [
        f"**{as_text(strategy)}.** {as_text(' '.join(sentences))}" for strategy, sentences in verdicts(analysis).items()
    ]
    with st.container(key="study-verdict"):
        if paragraphs:
            st.markdown("\n\n".join(paragraphs))
        elif analysis.study.settings.guided:
            st.markdown("It appears as cells finish.")
        else:
            st.markdown("This study has only baselines.")
