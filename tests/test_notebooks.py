"""What results show in a notebook, and the example notebook in a real kernel."""

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import fuzzlens
from benchmarks import ROOT
from fuzzlens import progress
from tests.helpers import fuzz

MARKUP = [f"<script>{digit}</script>" for digit in range(10)]


@pytest.mark.slow
def test_the_example_goes_from_a_checkpoint_to_a_diff(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(ROOT / "docs" / "example.ipynb", as_version=4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    card, figure, run, finding, repair, diff = (output.data for output in outputs if "data" in output)
    assert "Streaks" in card["text/html"]
    assert "Streaks" in figure["application/vnd.plotly.v1+json"]["layout"]["yaxis"]["ticktext"]
    assert run["text/html"].count("<img") >= 3 * run["text/html"].count("%) of the images") > 0  # main weaknesses
    assert finding["text/html"].count("<img") == 3
    assert "The repair helped" in repair["text/html"]
    assert "streaks" in diff["text/html"]
    assert "Error" not in "".join(output.get("text", "") for output in outputs)


def test_results_have_short_reprs_and_keep_class_names_as_text(mnist):
    values = {"classes": MARKUP, "conditions": ["fog", "rotate"], "images": 60, "device": "cpu"}
    run = fuzz("lenet1", strategy="survey", classes=MARKUP, referee="none", seeds=30, inputs=1500)
    finding = run.finding(run.findings.id[0])
    card = fuzzlens.scorecard("lenet1", "mnist:test", **values)
    diff = fuzzlens.diff("lenet5", "lenet1", "mnist:test", **values)
    for result in (run, finding, card, diff, fuzzlens.replay(run, "lenet5", classes=MARKUP)):
        assert len(repr(result)) < 120
        assert "&lt;script&gt;" in result._repr_html_()
        assert "<script" not in result._repr_html_()
    for figure in (run.figure(), finding.figure()):
        assert "<script" not in str(figure.to_dict())

    assert np.array_equal(finding.seed_image, mnist.images[finding.seed_id])
    assert (
        sum(int(count or 0) for row in run.figure().data[0].text for count in row)
        == run.summary["weaknesses"] - run.summary["combined_weaknesses"]
    )
    assert run.figure("curves").data[0].y[-1] == run.coverage["kmnc:1000"]
    drawn = [float(text.rstrip("%")) for row in card.figure().data[0].text for text in row[:5]]
    assert sorted(drawn) == pytest.approx(sorted(100 * card.cells.accuracy), abs=0.5)
    drawn = [float(text.replace("−", "-")) for row in diff.figure().data[0].text[2:] for text in row[:5]]
    assert sorted(drawn) == pytest.approx(sorted(100 * (diff.cells.new - diff.cells.old)), abs=0.5)


def test_a_long_call_shows_a_bar_only_to_someone_who_watches(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    monkeypatch.setattr(progress, "_REDRAW_SECONDS", 0)
    monkeypatch.setenv("FUZZLENS_PROGRESS", "0")
    fuzzlens.scorecard("lenet1", "mnist:test", conditions="fog", images=10)
    assert capsys.readouterr().err == ""
    monkeypatch.setenv("FUZZLENS_PROGRESS", "1")
    fuzzlens.scorecard("lenet1", "mnist:test", conditions="fog", images=10)
    assert "100%" in capsys.readouterr().err
