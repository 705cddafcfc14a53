"""A run's results are about one model and one set of images, whatever happens to their files."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

import fuzzlens
from fuzzlens import library
from fuzzlens.assessments.settings import AssessmentSettings
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.diffs.api import Diff
from fuzzlens.diffs.settings import DiffSettings
from fuzzlens.errors import DataChangedError, RunError, SettingsError
from fuzzlens.generators.settings import GeneratorSettings
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.repair.sources import choose_settings
from fuzzlens.runs import control, worker
from fuzzlens.runs.api import run_of
from fuzzlens.runs.catalogue import create_run, kept_folders, list_runs
from fuzzlens.runs.deletion import delete_entry, delete_run, deletion_notice
from fuzzlens.scorecards.follow_up import campaign_for
from fuzzlens.scorecards.results import ScorecardResults
from fuzzlens.scorecards.settings import ScorecardSettings
from fuzzlens.study.settings import StudySettings
from fuzzlens.suites.file import read_suite
from tests.diffs.helpers import lenet1
from tests.helpers import digit_folders, write_files
from tests.runs.helpers import connect, finished, invoke

NET = """
import torch
from fuzzlens.models.architectures import lenet1

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.lenet = lenet1()
        self.lenet.load_state_dict(torch.load({weights!r}))

    def forward(self, images):
        return self.lenet({pixels})

loaded = Net()

def predict(images):
    return loaded(images.mean(dim=1, keepdim=True))

def ask_a_server(images):
    return Net()(images.mean(dim=1, keepdim=True))
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, mnist):
    folder = tmp_path / "project"
    digit_folders(folder / "digits", mnist, count=90)
    monkeypatch.chdir(folder)
    put_back()


def write_net(pixels):
    Path("net.py").write_text(NET.format(weights=str(Path("best.pt").absolute()), pixels=pixels))


def put_back():
    write_net("images")
    torch.save(lenet1().state_dict(), "best.pt")


def edit_the_code():
    write_net("1 - images")


def retrain():
    weights = lenet1().state_dict()
    weights["fc1.bias"][:5] -= 20
    torch.save(weights, "best.pt")


def settings_of(kind, model="net.py:Net", data="digits"):
    shared = {"model": model, "data": data, "device": "cpu"}
    sweep = {**shared, "conditions": ["rotate"], "batch_size": 40}
    if kind == "campaign":
        return CampaignSettings.build({**shared, "strategy": "random", "batch_size": 32, "budget": {"inputs": 200}})
    if kind == "diff":
        return DiffSettings.build({**sweep, "model": "lenet1", "new_model": model})
    if kind == "assessment":
        return AssessmentSettings.build({**shared, "images": 4, "seconds": 1})
    if kind == "generator":
        return GeneratorSettings.build({**shared, "referee": "none", "learn_steps": 3, "steer_steps": 0})
    if kind == "study":
        grid = {"strategies": ["random"], "criteria": ["nc"], "repeats": 3, "passes": 50, "seeds": 10, "workers": 1}
        return StudySettings.build({"models": [model], "data": data, "device": "cpu", "referee": "none", **grid})
    if kind == "repair":
        scorecard = finished(ScorecardSettings.build(sweep))
        return choose_settings({"runs": scorecard.id, "data": data, "conditions": "rotate", "steps": 3, "images": 4})
    return ScorecardSettings.build(sweep)


def work(store, at_first_results):
    """Work on a run, and call a function once, as soon as it has stored any results."""
    waiting = [at_first_results]

    def watch():
        if store.last_step() and waiting:
            waiting.pop()()

    job = worker.rebuild(store, lambda *_: None)
    job.commit_seconds = 0
    worker.work(store, job, watch)


def paused(settings):
    store = create_run(settings)
    work(store, lambda: control.pause(store))
    assert control.status(store).state == "paused"
    return store


def resume(store):
    return invoke("resume", store.id).exit_code


@pytest.mark.parametrize(
    ("kind", "model", "change"),
    [
        *((kind, "net.py:Net", edit_the_code) for kind in ("campaign", "scorecard", "diff", "repair", "generator")),
        *((kind, "net.py:predict", retrain) for kind in ("campaign", "scorecard", "diff")),
    ],
)
def test_a_run_does_not_go_on_with_a_model_that_answers_otherwise(kind, model, change):
    store = paused(settings_of(kind, model))
    change()
    with pytest.raises(RunError, match="model has changed"):
        resume(store)
    put_back()
    assert resume(store) == 0


@pytest.mark.slow
@pytest.mark.usefixtures("forked_study_workers")
def test_a_study_is_held_to_its_models_code_and_keeps_its_library_settings():
    entry = add_entry("model", "Mine", model=f"{Path('net.py').absolute()}:Net")
    store = create_run(settings_of("study", entry.source))
    work(store, lambda: (entry.update(normalise="0.9/0.1"), control.pause(store)))
    edit_the_code()
    with pytest.raises(RunError, match="has changed"):
        resume(store)
    put_back()
    assert resume(store) == 0
    found = [[cell.failures for cell in run.results()] for run in (store, finished(settings_of("study")))]
    assert found[0] == found[1]

    with pytest.raises(RunError, match="changed while"):
        work(create_run(settings_of("study")), edit_the_code)


def test_a_comment_in_the_models_code_changes_nothing():
    store = paused(settings_of("scorecard"))
    write_net("images  # a comment\n")
    assert resume(store) == 0


@pytest.mark.parametrize("kind", ["scorecard", "diff"])
def test_an_older_run_is_held_to_the_answers_that_it_stored(kind):
    store = paused(settings_of(kind))
    with connect(store) as db:
        db.executescript("DELETE FROM meta WHERE key = 'pins'; DELETE FROM constants;")
    write_net("images * 0 + 0.01 * images.flip(2, 3)")
    with pytest.raises(RunError, match="model has changed"):
        resume(store)
    put_back()
    assert resume(store) == 0


def test_a_mutator_whose_helper_was_edited_is_noticed(forget_components):
    Path("mine.py").write_text("def dim(image):\n    return image * float(open('factor').read())\n")
    Path("factor").write_text("0.5")
    store = paused(ScorecardSettings.build({"model": "lenet1", "data": "digits", "conditions": "mine.py:dim"}))
    Path("factor").write_text("0.1")
    with pytest.raises(RunError, match="mutator dim has changed"):
        resume(store)


@pytest.mark.parametrize("pauses", [False, True])
def test_a_model_that_changes_while_it_is_tested_spoils_the_run_for_good(pauses):
    store = create_run(settings_of("scorecard", "net.py:ask_a_server"))
    with pytest.raises(RunError, match="model changed while"):
        work(store, lambda: (retrain(), pauses and control.pause(store)))
    assert control.status(store).state == "failed"
    put_back()
    with pytest.raises(RunError, match="model changed while"):
        resume(store)


def test_a_checkpoint_that_is_overwritten_after_it_was_loaded_does_no_harm():
    store = create_run(settings_of("scorecard"))
    work(store, retrain)
    assert run_of(store).clean > 0.9


@pytest.mark.parametrize("kind", ["campaign", "scorecard", "diff", "repair"])
def test_images_that_are_overwritten_fail_the_run_and_leave_no_trace_in_it(kind, mnist):
    settings = settings_of(kind)
    store = create_run(settings)
    black = {str(path): np.zeros((28, 28, 1), np.uint8) for path in Path("digits").glob("*/*.png")}
    with pytest.raises(DataChangedError, match=r"\.png has changed"):
        work(store, lambda: write_files(Path(), black))
    assert control.status(store).state == "failed"
    digit_folders(Path("digits"), mnist, count=90)
    assert resume(store) == 0
    if kind == "scorecard":
        assert run_of(store).cells.equals(run_of(finished(settings)).cells)


def test_a_shorter_array_file_fails_the_run_and_does_not_kill_it(mnist):
    np.save("images.npy", mnist.images[:500])
    np.save("labels.npy", mnist.labels[:500])
    store = create_run(settings_of("scorecard", data="images.npy"))
    with pytest.raises(DataChangedError, match=r"images\.npy has changed"):
        work(store, lambda: np.save("images.npy", mnist.images[:2]))


@pytest.mark.slow
def test_nothing_is_built_on_a_run_whose_model_has_changed():
    card = finished(settings_of("scorecard"))
    campaign = run_of(finished(settings_of("campaign")))
    repair = fuzzlens.repair(card.id, "digits", conditions="rotate", steps=1, images=4)
    results = ScorecardResults.require(card)
    builders = [
        lambda: fuzzlens.repair(card.id, "digits", conditions="rotate"),
        lambda: campaign_for(results, results.cells[0]),
        lambda: campaign.reproduce(campaign.findings.id[0]),
        repair.full_diff,
    ]
    for change in (edit_the_code, retrain):
        change()
        for build in builders:
            with pytest.raises(RunError, match="model has changed"):
                build()
        put_back()
    assert repair.full_diff().new_weights == str(repair.weights)


@pytest.mark.slow
def test_an_assessments_parts_are_of_one_model_and_are_not_lost_when_deleted():
    store = create_run(settings_of("assessment"))

    def retrain_before_the_survey():
        if store.scorecard() and not store.survey():
            retrain()

    job = worker.rebuild(store, lambda *_: None)
    job.commit_seconds = 0
    with pytest.raises(RunError, match="model has changed"):
        worker.work(store, job, retrain_before_the_survey)
    put_back()
    assert resume(store) == 0

    report = run_of(store).formats()[".html"].content()
    assert "the assessment" in deletion_notice(store.survey())
    for part in (store.audit(), store.scorecard(), store.survey()):
        delete_run(part)
    assert [run.id for run in list_runs()] == [store.id]
    assert run_of(store).formats()[".html"].content() == report
    delete_run(store)
    assert not kept_folders()


@pytest.mark.slow
def test_a_repaired_model_is_judged_only_on_images_that_it_was_not_trained_on():
    card = finished(settings_of("scorecard"))
    repair = fuzzlens.repair(card.id, "digits", conditions="rotate", steps=3, images=4)
    held_out = set(range(90)) - trained_rows(repair)
    assert len(held_out) == 30

    full = repair.full_diff().model_copy(update={"conditions": ("rotate",)})
    diff = Diff.start(full, InMemoryInputs())
    assert rows_of(diff) == held_out
    assert diff.clean["images"] == 30

    repair.export("copy.safetensors")  # the record travels with the file
    again = fuzzlens.scorecard("net.py:Net", "digits", weights="copy.safetensors", conditions="rotate")
    assert rows_of(again) == held_out
    assert "It leaves out 60 images that a repair trained the model on." in [fact.text for fact in again.tested]
    search = fuzzlens.fuzz("net.py:Net", "digits", weights="copy.safetensors", inputs=50)
    assert {seed.id for seed in search.store.seeds()} == held_out

    second = fuzzlens.repair(again, "digits", conditions="rotate", steps=3, images=4, random_seed=1)
    assert (
        rows_of(Diff.start(second.full_diff().model_copy(update={"conditions": ("rotate",)}), InMemoryInputs()))
        < held_out
    )


def trained_rows(repair):
    job = worker.build(repair.settings, lambda *_: None)
    images = job._inputs.tested.data.images[:]
    trained = job._recipe.training.images[:]
    return {row for row, image in enumerate(images) if (trained == image).all(axis=(1, 2, 3)).any()}


def rows_of(run):
    return {row for answers in run.store.answers(run.images) for row in answers.rows.tolist()}


def add_entry(kind, name, **values):
    with library.draft(kind, name) as entry:
        entry.values.update(values)
    return entry


@pytest.mark.slow
def test_a_run_keeps_the_library_settings_that_it_ran_with():
    model = add_entry("model", "Mine", model=f"{Path('net.py').absolute()}:Net")
    data = add_entry("data", "Digits", data=str(Path("digits").absolute()))
    campaign = finished(settings_of("campaign", "library:Mine", "library:Digits"))
    card = paused(settings_of("scorecard", "library:Mine", "library:Digits"))
    expected = run_of(finished(settings_of("scorecard"))).cells

    model.update(normalise="0.9/0.1")
    data.set_mapping(model.source, ["0=1", "1=0"])
    between = paused(settings_of("scorecard", "library:Mine", "library:Digits"))
    model.update(normalise="none")
    delete_entry(model)

    assert resume(card) == resume(between) == 0
    assert fuzzlens.open_scorecard(card.id).cells.equals(expected)
    assert fuzzlens.open_scorecard(between.id).clean < 0.5
    run = fuzzlens.open_run(campaign.id)
    assert run.reproduce(run.findings.id[0]).prediction == run.findings.prediction[0]
    assert "Mine on Digits" in run.view().title
    assert invoke(*run.settings.command().split()[1:]).exit_code == 0
    assert fuzzlens.open_run("latest").findings.equals(run.findings)


def test_an_entry_that_another_tab_has_changed_is_not_brought_back():
    stale = add_entry("model", "Mine", model="lenet1")
    library.find("model", "library:Mine").update(normalise="mnist")
    stale.rename("Renamed")
    assert library.find("model", "library:Renamed").values["normalise"] == "mnist"

    delete_entry(stale)
    for change in (lambda: stale.rename("Back"), lambda: stale.update(size="28")):
        with pytest.raises(SettingsError, match="has been deleted"):
            change()
    assert not stale.folder.exists()


@pytest.mark.slow
def test_a_model_is_named_by_its_checkpoint_and_no_report_or_suite_has_a_path(tmp_path):
    (tmp_path / "secret").mkdir()
    weights = Path("best.pt").rename(tmp_path / "secret" / "tuned.pt")
    shared = {"model": "lenet1", "weights": str(weights), "data": "digits", "device": "cpu"}
    card = finished(ScorecardSettings.build({**shared, "conditions": "fog", "images": 10}))
    campaign = finished(CampaignSettings.build({**shared, "budget": {"inputs": 200}, "referee": "none"}))
    repair = finished(
        choose_settings({"runs": card.id, "data": "digits", "conditions": "fog", "steps": 1, "images": 4})
    )
    diff = finished(
        DiffSettings.build({**shared, "new_weights": str(repair.product), "conditions": "fog", "images": 4})
    )
    assessment = paused(AssessmentSettings.build(shared))
    for store in (card, campaign, repair, diff, assessment):
        assert "lenet1 (secret/tuned.pt)" in run_of(store).view().title
        in_lists = f"lenet1 ({repair.id}/repaired.safetensors)" if store is diff else "lenet1 (secret/tuned.pt)"
        assert library.title(store.subject) == in_lists
        report = run_of(store).formats()[".html"].content().decode()
        assert tmp_path.name not in report
    assert "--model lenet1 --data digits" in run_of(card).formats()[".html"].content().decode()

    run_of(campaign).export("found.suite")
    origin = json.dumps(read_suite(Path("found.suite")).manifest.origin.model_dump())
    assert "lenet1 (tuned.pt)" in origin
    assert "secret" not in origin
