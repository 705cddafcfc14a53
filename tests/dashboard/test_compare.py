import shlex

import pytest

from fuzzlens.runs import control, create_run
from fuzzlens.settings.study import Arm, StudySettings
from fuzzlens.study import overlay
from fuzzlens.study.analysis import Analysis, example
from fuzzlens.study.measures import MEASURES, number_text
from pages.compare import study_charts
from tests.dashboard.helpers import button, open_page, said
from tests.helpers import fuzz


def test_with_no_runs_the_example_is_shown_as_one_under_every_measure():
    app = open_page("compare")
    assert "An example" in said(app.info)
    assert shlex.split(app.code[0].value)[:2] == ["fuzzlens", "study"]
    for measure in MEASURES:
        app.selectbox(key="measure").set_value(measure).run()
        assert not app.exception
        assert "**DLFuzz.** Against itself without coverage" in said(app.markdown)


def test_the_heat_map_holds_each_mean_in_its_place():
    analysis = Analysis(example(), MEASURES["confirmed"], ["lenet5"])
    figure = study_charts.heat_map(analysis)
    row = figure["layout"]["yaxis"]["ticktext"].index("DLFuzz ")
    column = figure["layout"]["xaxis"]["ticktext"].index("nbc")
    found = [results[0].found[-1] for results in example().repeats(Arm("dlfuzz", "nbc"), ["lenet5"])]
    assert figure["data"][0]["text"][row][column].rstrip(" ▲▼") == number_text(sum(found) / 5)


@pytest.mark.parametrize("values", [{}, {"strategies": ["random"]}, {"criteria": ["tknp"], "referee": "none"}])
def test_a_study_without_results_opens_under_every_measure(values):
    control.stop(create_run(StudySettings.build(values)))
    app = open_page("compare")
    for measure in MEASURES:
        assert not app.selectbox(key="measure").set_value(measure).run().exception
    assert "An example" not in said(app.info)


def test_the_form_opens_on_the_default_study():
    app = button(open_page("compare"), "New study").click().run()
    assert f"{len(StudySettings().cells)} cells" in said(app.markdown)


def test_an_overlay_names_what_differs_and_what_does_not_compare():
    one, other = fuzz(inputs=600, strategy="adaptive"), fuzz("lenet1", inputs=600, strategy="random")
    assert overlay.differences([one.settings, other.settings]) == {
        "model": ["lenet5", "lenet1"],
        "strategy": ["adaptive", "random"],
        "guide": ["kmnc:1000", "–"],
    }
    app = open_page("compare", runs=[one.id, "gone", other.id])
    assert app.multiselect(key="overlaid").value == [one.id, other.id]
    assert "different models" in said(app.warning)
