"""A diff in the terminal, as JSON, as files, and as a gate."""

import json
import shlex
from xml.etree import ElementTree

import pandas as pd
import pytest

import fuzzlens
from fuzzlens.errors import ModelError, SettingsError
from tests.diffs.helpers import BLIND_IN_THE_DARK, diff
from tests.helpers import digit_folders
from tests.runs.helpers import invoke

SMALL = ("--model", "lenet1", "--images", 60, "--condition", "low_light", "--condition", "translate")


def failed_tests(path):
    cases = ElementTree.parse(path).iter("testcase")
    return [case.get("name") for case in cases if case.find("failure") is not None]


def test_a_planted_regression_is_found_and_named_and_exits_3(tmp_path):
    conditions = [word for name in ("gaussian_noise", "rotate") for word in ("--condition", name)]
    arguments = ("diff", *SMALL, *conditions, "--new-model", BLIND_IN_THE_DARK, "--junit", tmp_path / "junit.xml")
    result = invoke(*arguments, "--fail-if-worse", "--json")
    printed = json.loads(result.stdout)
    assert result.exit_code == 3
    assert "Worse: Under low light" in result.stderr
    assert printed["verdict"] == "worse"
    assert {cell["condition"] for cell in printed["cells"] if cell["clear"]} == {"low_light"}
    assert {"old", "new", "fixed", "broken"} <= set(printed["cells"][0])
    assert {"low_light"} <= set(failed_tests(tmp_path / "junit.xml")) <= {"low_light", "all"}
    assert invoke("resume", printed["run"]).exit_code == 3


def test_without_the_flag_a_regression_is_printed_and_exits_0_as_does_an_improvement_with_it():
    result = invoke("diff", *SMALL, "--new-model", BLIND_IN_THE_DARK)
    assert result.exit_code == 0
    assert "The new model is worse." in result.stdout
    assert result.stdout.index("\nLow light") < result.stdout.index("\nTranslate")
    assert fuzzlens.open_diff("latest").id in invoke("runs").stdout

    swapped = ("--model", BLIND_IN_THE_DARK, "--new-model", "lenet1", "--data", "mnist:test")
    result = invoke("diff", *SMALL, *swapped, "--images", 200, "--fail-if-worse")
    assert result.exit_code == 0
    assert "The new model is better." in result.stdout


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (("--data", "three"), "even a model that is always wrong"),
        (("--tolerance", "99%"), "a lower tolerance (--tolerance)"),
        (("--classes", "5,6,7,8,9,0,1,2,3,4", "--data", "digits"), "little better than guessing"),
    ],
)
def test_a_gate_that_could_test_nothing_fails(flags, reason, tmp_path, monkeypatch, mnist):
    digit_folders(tmp_path / "digits", mnist)
    digit_folders(tmp_path / "three", mnist, 3)
    monkeypatch.chdir(tmp_path)
    result = invoke("diff", *SMALL, "--new-model", "lenet1", *flags, "--fail-if-worse", "--junit", "junit.xml")
    assert result.exit_code == 3
    assert reason in result.stderr
    assert failed_tests("junit.xml")[-1] == "the gate could have failed"


def test_a_command_that_dies_leaves_a_failed_test_and_never_replaces_another_kind_of_file(tmp_path):
    invoke("diff", *SMALL, "--new-model", "lenet1", "--images", 200, "--junit", tmp_path / "junit.xml")
    assert failed_tests(tmp_path / "junit.xml") == []
    with pytest.raises(ModelError):
        invoke("diff", *SMALL, "--new-weights", tmp_path / "missing.pt", "--junit", tmp_path / "junit.xml")
    assert failed_tests(tmp_path / "junit.xml") == ["something was tested"]

    (tmp_path / "best.pt").write_text("weights")
    with pytest.raises(SettingsError, match=r"ends with \.xml"):
        invoke("diff", *SMALL, "--junit", tmp_path / "best.pt")
    assert (tmp_path / "best.pt").read_text() == "weights"


def test_the_command_that_a_report_gives_measures_the_same():
    result = diff("lenet1", "lenet4", tolerance="2%", random_seed=3, fail_if_worse=True, new_normalise="none")
    _, *arguments = shlex.split(result.settings.command())
    printed = json.loads(invoke(*arguments, "--json").stdout)
    assert fuzzlens.open_diff(printed["run"]).settings == result.settings
    assert printed["cells"] == result.summary["cells"]


def test_the_users_text_stays_text_in_every_file(tmp_path):
    names = [f"=<script>\x07{digit}" for digit in range(10)]
    result = diff("lenet1", BLIND_IN_THE_DARK, classes=names, name="<script>")
    for ending in ("csv", "html", "xml"):
        result.export(tmp_path / f"diff.{ending}")
    table = pd.read_csv(tmp_path / "diff.csv")
    assert table[table.severity > 0].broken.tolist() == result.cells.broken.tolist()
    assert len(table) == 2 + 2 * 6 + 4 * 10
    assert table["class"].dropna().str.startswith("'=").all()
    report = (tmp_path / "diff.html").read_text()
    assert "<script" not in report
    assert report.index('src="data:image') < report.index("<table")
    assert "low_light" in failed_tests(tmp_path / "diff.xml")
    with pytest.raises(SettingsError, match=r"\.html, \.csv, \.xml"):
        result.export(tmp_path / "diff.npz")
