import numpy as np
import pytest

from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.study import caveat
from fuzzlens.study.analysis import example
from fuzzlens.teaching.lesson_model import LessonModel
from fuzzlens.teaching.lessons import lesson
from fuzzlens.teaching.walkthrough import Walkthrough
from tests.dashboard.helpers import button, open_page, said
from tests.helpers import REFERENCE, digit_folders, fuzz


@pytest.fixture(scope="module")
def lesson_model():
    return LessonModel({"model": "lenet5", "data": "mnist:test"})


def test_each_lesson_counts_what_its_definition_counts(lesson_model):
    values, known = lesson_model.reading.neurons[:12, 6:22].numpy(), lesson_model.training_neurons[:30, 6:22].numpy()
    scaled = (values - values.min(1, keepdims=True)) / np.ptp(values, axis=1, keepdims=True)
    place = (values - known.min(0)) / np.ptp(known, axis=0)
    expected = {
        "nc:0.6": (scaled > 0.6).any(0).sum(),
        "kmnc:7": sum(len({int(7 * each) for each in column if 0 <= each <= 1}) for column in place.T),
        "nbc": (place < 0).any(0).sum() + (place > 1).any(0).sum(),
        "snac": (place > 1).any(0).sum(),
        "tknc:2": len(np.unique(values.argsort(1)[:, -2:])),
    }
    for spelling, count in expected.items():
        now, before = (lesson(lesson_model, CriterionSettings.parse(spelling), 1, images, 30) for images in (12, 11))
        assert (now.covered.sum(), round(now.curve[-1] * now.covered.size)) == (count, count)
        assert np.array_equal(now.fresh, now.covered & ~before.covered)


def test_the_formula_follows_the_images_and_k():
    app = open_page("learn", {"lesson": "Coverage criteria", "criterion": "kmnc", "images": 0})
    assert r"\frac{0}{10 \cdot 16} = 0.0" in app.latex[0].value
    app.slider[0].set_value(4)
    app.session_state["lesson"] = "Coverage criteria"
    assert r"\frac{16}{4 \cdot 16} = 25.0" in button(app, "Add an image").click().run().latex[0].value


def test_a_short_walkthrough_shows_every_fate(lesson_model):
    walk, fates = Walkthrough(lesson_model), []
    for _ in range(20):
        before, step = walk.covered, walk.propose()
        walk.accept(step)
        fates.append(step.fate)
        assert walk.covered == before + step.gain
    assert (len(walk.corpus), len(walk.failures)) == (10 + fates.count("kept"), fates.count("failure"))
    assert set(fates) == {"kept", "dropped", "failure"}


@pytest.mark.parametrize("tab", ["Playground", "Coverage criteria", "One fuzzing step"])
def test_the_lessons_work_in_colour(tab):
    assert not open_page("learn", {"lesson": tab, "learn-model": "vgg11-slim", "learn-data": "cifar10:test"}).error


def test_the_strategies_and_the_caveat_are_computed():
    assert (
        sum(each.proto.body.count("read as") for each in open_page("learn", {"lesson": "Three strategies"}).get("html"))
        >= 9
    )
    tried, higher, no_better = caveat.score(example(), "lenet5")
    assert tried == 48 > higher > no_better > 0
    assert f"{no_better} of those {higher}" in said(
        open_page("learn", {"lesson": "Does coverage find faults?"}).markdown
    )


def test_every_view_of_a_finding_works_for_a_users_own_model_and_folder(tmp_path, mnist):
    run = fuzz(REFERENCE, digit_folders(tmp_path / "d", mnist, 40), inputs=1000, referee="lenet5")
    for view in ("What happened", "Step by step", "Where it looks", "Neurons", "Shrink", "Reproduce"):
        app = open_page("gallery", {"inspector-view": view}, finding="1")
        assert not app.error
    assert "identical to the stored one" in said(app.success)
    scope = {}
    exec(app.code[0].value, scope)
    assert np.array_equal(scope["result"].image, run.finding(1).image)
