"""The Learn page, and the lessons behind it."""

import re

import numpy as np
import pytest

from fuzzlens.errors import DataError
from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.study import caveat
from fuzzlens.study.analysis import example
from fuzzlens.teaching.lesson_model import LessonModel
from fuzzlens.teaching.lessons import lesson
from fuzzlens.teaching.walkthrough import Walkthrough
from pages.learn.walkthrough import RANDOM_SEED
from tests.dashboard.helpers import click, component_data, labelled, markup, open_page, said
from tests.helpers import REFERENCE

SECOND_LAYER = slice(6, 22)  # of LeNet-5's neurons


@pytest.fixture(scope="module")
def lesson_model():
    return LessonModel({"model": "lenet5", "data": "mnist:test"})


def covered_by_definition(spelling, values, profiled):
    """The cells that `values` cover, `[images, neurons]`, with ranges from the images `profiled`."""
    scaled = (values - values.min(1, keepdims=True)) / np.ptp(values, axis=1, keepdims=True)
    in_range = (values - profiled.min(0)) / np.ptp(profiled, axis=0)
    below = (in_range < 0).any(0).sum()
    above = (in_range > 1).any(0).sum()
    counts = {
        "nc:0.6": (scaled > 0.6).any(0).sum(),
        "kmnc:7": sum(len({int(7 * value) for value in neuron if 0 <= value <= 1}) for neuron in in_range.T),
        "nbc": below + above,
        "snac": above,
        "tknc:2": len(np.unique(values.argsort(1)[:, -2:])),
    }
    return counts[spelling]


@pytest.mark.parametrize("spelling", ["nc:0.6", "kmnc:7", "nbc", "snac", "tknc:2"])
def test_each_lesson_counts_what_its_definition_counts(lesson_model, spelling):
    values = lesson_model.reading.neurons[:12, SECOND_LAYER].numpy()
    profiled = lesson_model.training_neurons[:30, SECOND_LAYER].numpy()
    expected = covered_by_definition(spelling, values, profiled)
    criterion = CriterionSettings.parse(spelling)
    before = lesson(lesson_model, criterion, layer=1, images=11, profiled=30)
    after = lesson(lesson_model, criterion, layer=1, images=12, profiled=30)
    assert after.covered.sum() == expected
    assert round(after.curve[-1] * after.covered.size) == expected
    assert np.array_equal(after.fresh, after.covered & ~before.covered)


def test_the_attacks_stand_side_by_side_with_the_sizes_of_their_changes():
    app = open_page("learn", view="attacks")
    sizes = re.findall(r"L∞ (\d+)/255\nL2 (\S+)\nL0 (\d+)\n\S+ passes</div>", markup(app))
    largest, length, values = np.array(sizes, float).T
    assert largest[:6].tolist() == [51] * 6  # FGSM to Universal
    pgd, deepfool, fmn, cw = length[[2, 6, 7, 8]]
    assert fmn <= min(deepfool, cw) * 1.05 < pgd
    assert values[-1] == 1  # one pixel
    assert markup(app).count("<img") == 24


def test_the_formula_follows_the_images_and_k():
    app = open_page("learn", {"criterion": "kmnc", "images": 0}, view="criteria")
    assert r"\frac{0}{10 \cdot 16} = 0.0" in app.latex[0].value
    app.slider[0].set_value(4)
    assert r"\frac{16}{4 \cdot 16} = 25.0" in click(app, "Add an image").latex[0].value


@pytest.mark.parametrize(
    ("criterion", "definition"),
    [
        ("nc", r"\frac{\text{neurons ever above } 0.75}{N}"),
        ("nbc", r"\frac{\text{corners hit}}{2 \cdot N}"),
        ("snac", r"\frac{\text{upper corners hit}}{N}"),
        ("tknc", r"\frac{\text{neurons ever in the top } 2}{N}"),
    ],
)
def test_every_other_lesson_states_its_definition(criterion, definition):
    assert definition in open_page("learn", {"criterion": criterion}, view="criteria").latex[0].value


def test_a_short_walkthrough_shows_every_fate(lesson_model):
    walkthrough = Walkthrough(lesson_model, RANDOM_SEED)
    fates = []
    for _ in range(20):
        covered_before = walkthrough.covered
        step = walkthrough.propose()
        walkthrough.accept(step)
        fates.append(step.fate)
        assert walkthrough.covered == covered_before + step.gain
    assert len(walkthrough.corpus) == 10 + fates.count("kept")
    assert len(walkthrough.failures) == fates.count("failure")
    assert set(fates) == {"kept", "dropped", "failure"}


def test_a_half_shown_step_is_the_first_of_ten_whole_ones():
    app = open_page("learn", view="step")
    click(app, "Pick a seed")
    click(app, "Mutate it")
    assert "0 steps" in said(app.markdown)
    assert "10 steps" in said(click(app, "Ten whole steps").markdown)


@pytest.mark.slow
@pytest.mark.parametrize("view", ["playground", "boundary", "criteria", "step"])
def test_the_lessons_work_in_colour(view):
    assert not open_page("learn", view=view, model="vgg11-slim").error


@pytest.mark.slow
def test_a_digit_model_is_refused_for_photographs():
    app = open_page("learn", model="lenet5", data="cifar10:test")
    assert "was trained on MNIST" in said(app.error)
    assert LessonModel({"model": REFERENCE, "data": "mnist:test"}).small
    with pytest.raises(DataError, match="not of its task"):
        LessonModel({"model": REFERENCE, "data": "cifar10:test"})


def test_each_of_three_strategies_shows_three_findings():
    assert markup(open_page("learn", view="strategies")).count('alt="read as') == 9


def test_the_caveat_is_computed_from_the_example_study():
    counts = caveat.score(example(), "lenet5")
    assert counts.guided == 48
    assert counts.more_coverage < counts.guided
    assert counts.no_more_faults < counts.more_coverage
    assert counts.no_more_faults > 0
    app = open_page("learn", view="caveat")
    assert f"{counts.no_more_faults} of those {counts.more_coverage}" in said(app.markdown)


def test_the_first_steps_of_the_walkthrough_show_all_three_fates():
    app = open_page("learn", view="step")
    for _ in range(4 * 4):
        app.button(key="advance").click().run()
    assert "(2 kept, 1 dropped, 1 failure)" in said(app.markdown)


def scene_of(app):
    (network,) = component_data(app, "network")
    return network["scene"]


def test_a_condition_changes_the_playgrounds_image():
    app = open_page("learn")
    labelled(app.selectbox, "Condition").set_value("snow").run()
    assert list(scene_of(app)["images"]) == ["seed"]
    images = scene_of(labelled(app.slider, "Snow").set_value(3).run())["images"]
    assert images["changed"] != images["seed"]


@pytest.mark.parametrize(("slider", "value"), [("Shift down", -0.2), ("Glass blur", 4), ("FGSM attack", 0.2)])
def test_the_first_digit_breaks_and_the_chart_has_the_models_answer(slider, value):
    app = open_page("learn")
    app.session_state["sweep-is-open"] = True
    labelled(app.slider, slider).set_value(value).run()
    answer = scene_of(app)["answers"]["changed"][0]
    assert answer["tone"] == "wrong"
    (chart,) = component_data(app, "chart")
    assert answer["name"] in [line["name"] for line in chart["figure"]["data"]]


def test_a_link_opens_a_neurons_card_and_never_names_a_path():
    app = open_page("learn", neuron="8", model="/tmp/model.py:build")
    (network,) = component_data(app, "network")
    assert (network["card"]["layer"], network["card"]["channel"]) == ("conv2", 2)
    assert "model" not in app.query_params
    assert component_data(open_page("learn", neuron="236"), "network")[0]["card"] is None
