"""Floors on a scorecard's accuracy."""

from xml.etree import ElementTree

import pytest

from fuzzlens.errors import SettingsError
from fuzzlens.scorecards.settings import ScorecardSettings
from tests.runs.helpers import invoke
from tests.scorecards.helpers import scorecard


def test_a_floor_decides_the_exit_code_and_each_cell_is_a_junit_test(tmp_path):
    small = ("scorecard", "--model", "lenet1", "--images", 50, "--condition", "translate")
    assert invoke(*small, "--min-accuracy", "clean=90%", "--min-accuracy", "translate:1..2=0.8").exit_code == 0
    result = invoke(*small, "--min-accuracy", "80%", "--junit", tmp_path / "junit.xml")
    assert result.exit_code == 3
    assert "Under translate at severity 5" in result.stderr
    failures = {
        case.get("name"): case.find("failure") for case in ElementTree.parse(tmp_path / "junit.xml").iter("testcase")
    }
    assert len(failures) == 6
    assert failures["clean"] is None
    assert "below the floor of 80%" in failures["translate:5"].text


def test_an_accuracy_that_equals_its_floor_passes_and_the_highest_floor_counts():
    card = scorecard("lenet1", conditions="translate", traffic={"translate": 0.5})
    lowest = round(100 * card.cells.accuracy.min())
    card.assert_accuracy(f"{lowest}%")
    with pytest.raises(AssertionError, match="severity 5"):
        card.assert_accuracy([f"translate:5={lowest + 1}%", "0%"])
    with pytest.raises(AssertionError, match="In your traffic"):
        card.assert_accuracy({"traffic": 0.99})
    with pytest.raises(SettingsError, match="No floor"):
        card.assert_accuracy([])


def test_without_labels_a_floor_fails_since_there_is_no_accuracy(mnist):
    with pytest.raises(AssertionError, match="Nothing was tested, because the images have no labels"):
        scorecard("lenet1", mnist.images[:10]).assert_accuracy(0)


@pytest.mark.parametrize(
    ("floor", "message"),
    [
        ("80", "percentage with its sign"),
        ("snow=50%", "only what is measured"),
        ("fog:4..2=50%", "mildest first"),
        ("clean:2=50%", "Only a condition has severities"),
        ("traffic=50%", "no traffic"),
        ("", "Cannot read the floor"),
    ],
)
def test_a_floor_that_means_nothing_is_refused(floor, message):
    with pytest.raises(SettingsError, match=message):
        ScorecardSettings.build({"conditions": "fog", "min_accuracy": floor})
