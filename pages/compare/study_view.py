"""A study's results, as far as they go."""

import streamlit as st

from fuzzlens.export import rows_to_csv
from fuzzlens.settings.strategies import AttackSettings
from fuzzlens.settings.study import Arm, StudySettings
from fuzzlens.study import tables
from fuzzlens.study.analysis import Analysis, Study
from fuzzlens.study.measures import MEASURES, estimate_text
from fuzzlens.study.verdicts import verdicts
from pages.compare import study_charts
from pages.compare.study_charts import Line
from pages.components import charts, markup, runs
from pages.components.custom import chart
from pages.components.frame import as_text

_ALL = "All models"
_TEST = (
    "Clear means p < 0.05 in an exact rank-sum test within each model, after Holm's correction for all the comparisons "
    "of that kind. No clear difference does not mean that there is none."
)
_EFFECT = (
    "Each is held against its own strategy without coverage. A12 is the chance that one of its repeats does better "
    "than one of that baseline's: 0.5 is even. p is corrected."
)


def study_view(study: Study, key: str) -> None:
    analysis = _choose_analysis(study, key)
    left, right = st.columns([64, 36], gap="medium")
    with left:
        chart(
            study_charts.heat_map(analysis),
            key=f"grid-{key}",
            alt=f"{analysis.title}, by strategy and criterion",
            toolbar=False,
        )
        shade = " Shades compare within a column." if analysis.measure.by_criterion else ""
        st.caption(f"{analysis.measure.help} ▲ ▼ Clearly better or worse than with no guide.{shade}")
    with right:
        _verdict(analysis)
    _details(analysis, key)


def _choose_analysis(study: Study, key: str) -> Analysis:
    models = study.settings.models
    titles = {name: Analysis(study, measure).title for name, measure in MEASURES.items()}
    with st.container(horizontal=True, vertical_alignment="center"):
        measure = st.selectbox(
            "Measure", titles, format_func=titles.__getitem__, key="measure", label_visibility="collapsed", width=300
        )
        model = _ALL
        if len(models) > 1:
            model = st.segmented_control(
                "Models", [_ALL, *models], default=_ALL, format_func=lambda name: as_text(runs.short(name)),
                required=True, key=f"models-{key}", label_visibility="collapsed",
            )  # fmt: skip
        st.space("stretch")
        _exports(study, key)
    return Analysis(study, MEASURES[measure], () if model == _ALL else (model,))


def _exports(study: Study, key: str) -> None:
    with st.popover("Export CSV", icon=":material/download:", disabled=not study.results):
        for part, label in (("cells", "Every cell's results"), ("comparisons", "Every comparison, over all models")):
            st.download_button(
                label, lambda part=part: rows_to_csv(tables.everything(study)[part]), f"study-{key}-{part}.csv",  # type: ignore[misc]
                on_click="ignore", width="stretch",
            )  # fmt: skip


def _verdict(analysis: Analysis) -> None:
    st.subheader("Verdict", help=_TEST)
    said = verdicts(analysis)
    lines = [f"**{as_text(strategy)}.** {as_text(' '.join(sentences))}" for strategy, sentences in said.items()]
    waiting = "It appears as cells finish." if analysis.study.settings.guided else "This study has only baselines."
    with st.container(key="study-verdict"):
        st.markdown("\n\n".join(lines) or waiting)


def _slices(analysis: Analysis) -> dict[str, list[Line]]:
    """A row of the grid, or a column, each with its baselines."""
    settings, slices = analysis.study.settings, {}
    # PGD can be so far from one strategy that it flattens all its curves. A click on the legend brings it in.
    attack = Line(Arm(AttackSettings.name), None, AttackSettings.title, charts.GREY, shown=False)
    for strategy in () if analysis.measure.by_criterion else settings.guided:
        lines = [Line(Arm(strategy.spelling, name), name, name, charts.colour(name)) for name in analysis.criteria]
        own = Line(Arm(strategy.baseline.spelling), None, "no guide", charts.ACCENT)
        slices[f"{strategy.label}, under every criterion"] = [*lines, own, attack]
    for name in analysis.criteria:
        slices[f"{name}, with every strategy"] = _column(settings, name)
    return slices


def _column(settings: StudySettings, criterion: str) -> list[Line]:
    strategies = [*settings.guided, *settings.baselines]
    names = list(dict.fromkeys([AttackSettings.name, *(each.name for each in strategies)]))
    names[:2] = names[1::-1]  # PGD takes the grey
    return [
        Line(
            Arm(each.spelling, criterion if each.guided else None),
            criterion,
            each.label,
            charts.series_colour(names.index(each.name)),
        )
        for each in strategies
    ]


def _details(analysis: Analysis, key: str) -> None:
    slices = _slices(analysis)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader("Means with 95% intervals", help=_EFFECT, width="content")
        chosen = st.selectbox("Show", slices, key=f"slice-{key}", label_visibility="collapsed", width=320)
    lines, (left, right) = slices[chosen], st.columns([54, 46], gap="medium")
    with left:
        draw = study_charts.bands if analysis.measure.has_curve else study_charts.intervals
        chart(draw(analysis, lines), key=f"bands-{key}", alt=f"{analysis.title}: {chosen}")
    with right:
        unit = analysis.measure.unit(lines[0].criterion)
        header = ("", f"Mean ({unit})" if unit else "Mean", "A12", "p", "Against no guide")
        markup.table(header, [_row(analysis, line) for line in lines])


def _row(analysis: Analysis, line: Line) -> tuple[str, ...]:
    versus = analysis.against("baseline", line.arm)
    test = (f"{versus.effect:.2f}", _p_text(versus.corrected_p), versus.outcome) if versus else ("", "", "")
    return line.name, estimate_text(analysis.estimate(line.arm, line.criterion)), *test


def _p_text(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.2g}"
