"""The map of answers, in Learn and around a finding, and the file that a finding is saved as."""

import base64
import io
import re

import numpy as np
import pytest
from PIL import Image

from fuzzlens.campaign.inspection import inside
from fuzzlens.campaign.inspection.inspector import FindingInspector, as_batch
from fuzzlens.inside.scripts import saved_page
from fuzzlens.teaching.inside import around_attack, around_changes
from fuzzlens.teaching.lesson_model import SLIDERS, LessonModel
from tests.helpers import fuzz


def stop_of(boundary, point):
    x, y = (
        round((value - axis["low"]) / (axis["high"] - axis["low"]) * (boundary["stops"] - 1))
        for value, axis in zip(point, (boundary["x"], boundary["y"]), strict=True)
    )
    return y * boundary["stops"] + x


def image_at(boundary, stop):
    sheet = np.asarray(Image.open(io.BytesIO(base64.b64decode(boundary["sheet"].partition(",")[2]))))
    row, column = divmod(stop, boundary["stops"])
    return sheet[28 * row :][:28, 28 * column :][:, :28, None]


@pytest.mark.parametrize(
    ("settings", "links", "corners"),
    [
        ({"strategy": "random", "mutators": ["rotate:-60..60"]}, 1, 2),
        ({"strategy": "random", "mutators": ["fgsm:0.15"]}, 1, 2),
        ({"strategy": "deephunter:deeptest:keep=1", "batch_size": 64, "seeds": 200, "inputs": 2500}, 2, 3),
    ],
)
def test_a_findings_map_leads_from_its_seed_to_it_and_shows_the_models_answers(settings, links, corners):
    store = fuzz("lenet1", **{"seeds": 30, "inputs": 1000, **settings}).store
    inspector = FindingInspector(store)
    finding = next(finding for finding in store.findings.select() if len(finding.lineage) == links)
    boundary = inside.finding_boundary(inspector, finding)
    assert len(boundary["path"]) == corners
    start, end = (stop_of(boundary, boundary["path"][index]) for index in (0, -1))
    assert np.array_equal(image_at(boundary, start), store.seed(finding.seed_id).image)
    assert np.abs(image_at(boundary, end).astype(int) - finding.image).max() <= 1
    assert (boundary["answers"][start], boundary["answers"][end]) == (finding.label, finding.prediction)
    for stop in range(0, len(boundary["answers"]), 37):
        assert boundary["answers"][stop] == int(inspector.model.predict(as_batch(image_at(boundary, stop))))


def test_the_robust_lenet_holds_where_the_ordinary_one_gives_way():
    held = {}
    for model in ("lenet5", "lenet5-robust"):
        lesson = LessonModel({"model": model, "data": "mnist:test"})
        maps = [around_attack(lesson, row, 0.2).boundary for row in range(6)]
        held[model] = sum(one["answers"][stop_of(one, (1, 0))] == one["label"] for one in maps)
    assert held["lenet5"] <= 1
    assert held["lenet5-robust"] >= 5


def test_over_two_changes_the_path_ends_at_a_mistake():
    lesson = LessonModel({"model": "lenet5", "data": "mnist:test"})
    rotate, _, shift, *_ = SLIDERS
    around = around_changes(lesson, 0, rotate, shift)
    start, end = (stop_of(around.boundary, point) for point in around.boundary["path"])
    assert np.array_equal(image_at(around.boundary, start), lesson.images[0])
    assert np.array_equal(image_at(around.boundary, end), around.changed)
    assert lesson.answer(around.changed) != lesson.labels[0]


def test_a_saved_page_keeps_names_as_text():
    name = "</script><img src=x>"
    page = saved_page({"title": name, "description": name, "scene": {"name": name}, "cards": {}, "boundary": None})
    assert len(re.findall("</script>|<img", page)) == 1
