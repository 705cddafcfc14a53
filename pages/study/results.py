"""A study's results, as far as they go: the heat map and verdict, and then one row or column in detail."""

from collections.abc import Hashable
from functools import partial

import streamlit as st

from fuzzlens import library
from fuzzlens.study.analysis import Analysis, Study
from fuzzlens.study.measures import MEASURES
from fuzzlens.study.results import everything
from fuzzlens.study.verdicts import verdicts
from fuzzlens.views.csv_tables import rows_to_csv
from pages.components import layout
from pages.components.charts import live_chart
from pages.components.messages import as_text
from pages.study.details import details
from pages.study.heat_map import heat_map

_ALL_MODELS = "All models"
_EXPORTS = {"cells": "Every cell's results", "comparisons": "Every comparison, over all models"}
_VERDICT_HELP = (
    "Clear means p < 0.05 in an exact rank-sum test within each model, after Holm's correction for all the comparisons "
    "of that kind. No clear difference does not mean that there is none."
)


def study_results(study: Study, key: str) -> None:
    """`key` tells this study's widgets and charts from another's."""
    with layout.row():
        analysis = _choose_analysis(study, key)
        st.space("stretch")
        _export_menu(study, key)
    left, right = st.columns([64, 36], gap="medium")
    with left:
        _grid(analysis, key)
    with right:
        _verdict(analysis)
    details(analysis, key)


def _choose_analysis(study: Study, key: str) -> Analysis:
    titles = {name: Analysis(study, measure).title for name, measure in study.measures.items()}
    measure = layout.select("Measure", titles, key="measure", width=300)
    models = study.settings.models
    if len(models) > 1:
        model_titles = {model: as_text(library.title(model)) for model in models}
        chosen = layout.switch("Models", {_ALL_MODELS: _ALL_MODELS, **model_titles}, key=f"models-{key}")
        if chosen != _ALL_MODELS:
            models = (chosen,)
    version = (key, study.settings.model_dump_json(), len(study.results))
    return _analysis(version, measure, models, study)


@st.cache_resource(max_entries=32, show_spinner=False)
def _analysis(version: Hashable, measure: str, models: tuple[str, ...], _study: Study) -> Analysis:
    """Kept until the study's `version` changes, so that its rank-sum tests are not run again on every tick."""
    return Analysis(_study, MEASURES[measure], models)


def _export_menu(study: Study, key: str) -> None:
    with st.popover("Export CSV", icon=":material/download:", disabled=not study.results):
        for table, label in _EXPORTS.items():
            layout.download_button(label, partial(_csv, study, table), f"study-{key}-{table}.csv", width="stretch")


def _csv(study: Study, table: str) -> bytes:
    return rows_to_csv(everything(study)[table])


def _grid(analysis: Analysis, key: str) -> None:
    alt = f"{analysis.title}, by strategy and criterion"
    live_chart(heat_map(analysis), key=f"grid-{key}", alt=alt, toolbar=False)
    caption = f"{analysis.measure.help} ▲ ▼ Clearly better or worse than with no guide."
    if analysis.measure.by_criterion:
        caption += " Shades compare within a column."
    st.caption(caption)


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
