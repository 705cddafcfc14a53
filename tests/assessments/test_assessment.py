"""The health check, a scorecard and a survey in one run, and the report on them."""

import json
import shlex

import pytest

import fuzzlens
from fuzzlens.assessments.job import AssessmentJob
from fuzzlens.assessments.next_steps import next_steps
from fuzzlens.assessments.results import read_assessment
from fuzzlens.errors import SettingsError
from fuzzlens.records import RunState
from fuzzlens.runs import control, worker
from fuzzlens.runs.catalogue import list_runs, open_store
from tests.assessments.helpers import finished_assessment, queued_assessment, save_digits
from tests.runs.helpers import invoke

BRIEF = ("--seconds", 1, "--device", "cpu")


@pytest.fixture
def digits(tmp_path, mnist, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return save_digits(tmp_path, mnist)


def states(store):
    return [control.status(run).state if run else None for run in (store, store.scorecard(), store.survey())]


def work_until_measuring(store, action, monkeypatch):
    """Work on the assessment, and call `action` once its scorecard has an image."""
    monkeypatch.setattr(AssessmentJob, "commit_seconds", 0)
    waiting = [action]

    def act_once():
        if waiting and store.scorecard() and store.scorecard().last_step():
            waiting.pop()()

    worker.work(store, watch=act_once)


@pytest.mark.slow
def test_one_command_gives_a_report_and_next_steps_that_work(digits, tmp_path):
    names = ",".join(f"=<script>{digit}" for digit in range(10))
    sources = ("--model", "lenet1", "--data", "digits.npz", "--classes", names, "--referee", "lenet5")
    printed = json.loads(invoke("assess", *sources, "--images", 40, *BRIEF, "--json").stdout)

    alone = fuzzlens.scorecard("lenet1", digits, images=40, conditions=["fog"], device="cpu")
    assert [cell for cell in printed["scorecard"]["cells"] if cell["condition"] == "fog"] == alone.summary["cells"]
    survey = fuzzlens.open_run(printed["survey"]["run"])
    html = (tmp_path / f"assessment-{printed['run']}.html").read_text(encoding="utf-8")
    assert "<script" not in html
    assert survey.weaknesses.sentence[0].replace("<", "&lt;").replace(">", "&gt;") in html
    assert html.index("How often") < html.index("Where does") < html.index("What next") < html.index("Health check")

    commands = {step["title"].split()[0]: shlex.split(step["command"])[1:] for step in printed["next_steps"]}
    assert list(commands) == ["Look", "Train", "Measure", "Compare", "Keep"]
    assert commands["Train"][:2] == ["repair", printed["scorecard"]["run"]]
    assert commands["Measure"][-2:] == ["--images", "120"]
    commands["Compare"][commands["Compare"].index("NEW_MODEL")] = "lenet5"
    for title, more in (("Look", []), ("Keep", []), ("Measure", ["--condition", "fog"]), ("Compare", ["--images", 2])):
        assert invoke(*commands[title], *more).exit_code == 0
    assert fuzzlens.replay("weaknesses.suite", "lenet5", classes=names).summary["cases"] > 0


def test_a_model_that_is_fed_wrongly_gets_only_the_correction(tmp_path, mnist):
    store = finished_assessment(save_digits(tmp_path, mnist), mapping=["0=1", "1=0", "2=3", "3=2", "4=4"])
    (step,) = next_steps(read_assessment(store, 3))
    assert "label order is likely wrong" in step.text
    assert step.command.count("--map") == 5
    assert "--map 0=0 --map 1=1" in step.command


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--report", "out.pdf"], "End the name with .html"),
        (["--report", "nowhere/out.html"], "there is no folder"),
        ([word for digit in range(10) for word in ("--map", f"{digit}=skip")], "leaves out every image"),
    ],
)
def test_a_mistake_is_refused_before_any_run(digits, flags, message):
    with pytest.raises(SettingsError, match=message):
        invoke("assess", "--model", "lenet1", "--data", digits, *flags)
    assert list_runs() == []


def test_pausing_a_part_pauses_it_all_and_stopping_it_all_stops_the_part(digits, monkeypatch):
    store = queued_assessment(digits, images=100)
    work_until_measuring(store, lambda: control.pause(store.scorecard()), monkeypatch)
    assert states(store) == [RunState.PAUSED, RunState.PAUSED, None]
    assert "Carry on" not in invoke("export", store.id, "so-far.html").stdout
    control.stop(store)
    assert states(store) == [RunState.STOPPED, RunState.STOPPED, None]


def test_stopping_the_scorecard_moves_on_to_the_survey(digits, monkeypatch):
    store = queued_assessment(digits, images=100)
    work_until_measuring(store, lambda: control.stop(store.scorecard()), monkeypatch)
    assert states(store) == [RunState.FINISHED, RunState.STOPPED, RunState.FINISHED]
    assert 0 < store.scorecard().last_step() < 100


def test_a_part_that_was_finished_by_itself_is_not_done_again(digits, monkeypatch):
    store = queued_assessment(digits)
    work_until_measuring(store, lambda: control.pause(store), monkeypatch)
    invoke("resume", store.scorecard().id)
    assert "What next?" in invoke("resume", store.id).stdout
    assert [run.kind for run in list_runs()] == ["campaign", "scorecard", "audit", "assessment"]
    assert states(open_store(store.id)) == [RunState.FINISHED] * 3
