"""What a weakness repair says of its results, on answers that are made up so that the truth is known."""

import numpy as np
import pytest

from fuzzlens.repair.results import MODELS, Row, compare_answers
from fuzzlens.repair.view import headline, main_table, sentences

IMAGES = 400
ROWS = [
    Row("clean", "Clean images", "clean", IMAGES),
    Row("fog", "Fog", "trained", IMAGES),
    Row("snow", "Snow", "untrained", IMAGES),
]
WEAK = (0.9, 0.5, 0.6)  # the accuracy in each row
MENDED = (0.9, 0.8, 0.6)
METHOD = {"severity": 3, "causes": [{"is_graded": True}], "steps": {"repaired": 1, "control": 2}}


def report_of(**accuracies):
    """The report on models that are `WEAK` unless given. Each is right about the first so many images of a row."""
    places = np.arange(IMAGES)[:, None] / IMAGES
    answers = {model: (places >= np.array(accuracies.get(model, WEAK))).astype(np.int32) for model in MODELS}
    return compare_answers(ROWS, answers, np.zeros((IMAGES, len(ROWS)), np.int64)) | METHOD


def test_the_figures_are_those_of_the_answers():
    report = report_of(repaired=(0.895, 0.8, 0.6))
    assert report["won_back"] == pytest.approx(0.75)
    assert report["verdict"] == "better"
    assert "it broke 2 and fixed 0" in " ".join(sentences(report))
    assert main_table(report).rows[1][:5] == ("Fog", "50.0%", "50.0%", "50.0%", "80.0%")


@pytest.mark.parametrize(
    ("accuracies", "words"),
    [
        ({"repaired": MENDED}, "it beats both controls."),
        ({"repaired": MENDED, "augmix": (0.9, 0.79, 0.6)}, "not clearly better than AugMix."),
        ({"repaired": MENDED, "control": MENDED}, "not clearly better than retraining with no augmentation."),
        ({"repaired": (0.9, 0.51, 0.6)}, "no clear difference"),
        ({"repaired": (0.9, 0.3, 0.6)}, "Keep the original"),
        ({"repaired": (0.8, 0.8, 0.6)}, "worse on clean images."),
        ({"repaired": (0.8, 0.5, 0.6)}, "worse on clean images."),
        ({"repaired": (0.9, 0.8, 0.4)}, "worse on Snow"),
    ],
)
def test_the_headline_is_plain_about_every_outcome(accuracies, words):
    assert words in headline(report_of(**accuracies))


def test_it_says_where_a_control_does_better():
    text = " ".join(sentences(report_of(repaired=MENDED, augmix=(0.9, 0.9, 0.8))))
    assert "AugMix gives 90.0%, which is clearly more" in text
    assert "There, AugMix does clearly better, with 80.0%" in text


def test_equally_good_models_are_seldom_told_apart():
    rng = np.random.default_rng(0)
    verdicts = []
    for _ in range(40):
        answers = {model: (rng.random((IMAGES, len(ROWS))) > WEAK).astype(np.int32) for model in MODELS}
        verdicts.append(compare_answers(ROWS, answers, np.zeros((IMAGES, len(ROWS)), np.int64))["verdict"])
    assert verdicts.count("no clear difference") >= 38


def test_held_out_findings_are_not_said_to_be_trained_on():
    report = report_of(repaired=(0.9, 0.51, 0.6)) | {"causes": []}
    assert headline(report) == "The repair made no clear difference to the held-out findings."
    assert sentences(report)[0].startswith("On findings that were held out, accuracy went from 50.0% to 51.0%.")
