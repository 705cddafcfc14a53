"""A scorecard in the terminal, as JSON, as CSV and as a report."""

import json
import shlex

import pandas as pd
import pytest

import fuzzlens
from fuzzlens.errors import SettingsError
from tests.runs.helpers import invoke
from tests.scorecards.helpers import scorecard


def test_the_command_that_a_report_gives_measures_the_same():
    card = scorecard(traffic={"fog:1..2": 0.25}, fill="white", random_seed=3)
    _, *arguments = shlex.split(card.settings.command())
    printed = json.loads(invoke(*arguments, "--json").stdout)
    assert printed["state"] == "finished"
    assert printed["cells"] == card.summary["cells"]
    assert printed["sentences"] == card.sentences
    assert printed["expected"]["accuracy"] == card.expected_accuracy().value
    assert printed["warnings"] == []
    assert printed["tested"] == card.summary["tested"]


def test_the_terminal_shows_the_worst_condition_first_and_lists_the_run():
    printed = invoke("scorecard", "--images", 100, "--condition", "jpeg_compression", "--condition", "translate").stdout
    card = fuzzlens.open_scorecard("latest")
    assert printed.index("\nTranslate") < printed.index("\nJPEG compression")
    assert card.sentences[0] in printed
    assert card.id in invoke("runs").stdout


def test_the_csv_has_every_cell_and_may_be_written_again(tmp_path):
    card = scorecard()
    for _ in range(2):
        invoke("export", card.id, tmp_path / "cells.csv")
    table = pd.read_csv(tmp_path / "cells.csv")
    assert table.accuracy.tolist() == card.cells.accuracy.tolist()
    assert table.condition.tolist() == ["fog"] * 5 + ["translate"] * 5
    with pytest.raises(SettingsError, match=r"\.html, \.csv"):
        card.export(tmp_path / "cells.npz")


def test_the_report_is_one_file_in_which_the_users_text_stays_text(tmp_path, mnist):
    names = [f"<script>{digit}" for digit in range(10)]
    card = scorecard(classes=names, name="<script>")
    card.export(tmp_path / "report.html")
    report = (tmp_path / "report.html").read_text()
    assert "<script" not in report
    assert "&lt;script&gt;4" in report
    assert 'src="http' not in report
    assert report.count('src="data:image') >= 2 * 6
    assert "What was tested" in report
