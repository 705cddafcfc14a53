"""Deleting names what uses the thing, breaks none of it, and leaves nothing behind once the last user has gone."""

import shutil
from pathlib import Path

import pytest

import fuzzlens
from fuzzlens import library
from fuzzlens.errors import FuzzLensError
from fuzzlens.generators.settings import GeneratorSettings
from fuzzlens.generators.store import locate_generator
from fuzzlens.paths import ASSETS
from fuzzlens.records import RunState
from fuzzlens.repair.settings import RepairSettings
from fuzzlens.runs import worker
from fuzzlens.runs.catalogue import create_run, list_runs, open_store
from fuzzlens.runs.deletion import delete_entry, delete_run, deletion_notice
from tests.runs.helpers import finished_repair_of, queued_campaign


def folders_in(folder):
    return sorted(path.name for path in folder.glob("*"))


def add_model(name, bundled="lenet1"):
    weights = (ASSETS / "models" / f"{bundled}.safetensors").read_bytes()
    with library.draft("model", name) as entry:
        entry.values.update(model=bundled, weights=entry.upload("weights.safetensors", weights))
        entry.save()
    return entry


def add_data(name, file):
    with library.draft("data", name) as entry:
        entry.values.update(data=entry.upload("digits.npz", Path(file).read_bytes()))
        entry.save()
    return entry


def assert_runs_and_reproduces(store):
    worker.work(store)
    run = fuzzlens.open_run(store.id)
    assert run.reproduce(run.findings.id[0]).identical


@pytest.mark.parametrize(
    ("setting", "models"),
    [("weights", {"model": "lenet1"}), ("referee_weights", {"model": "lenet4", "referee": "lenet1"})],
)
def test_a_campaign_outlives_the_repair_whose_weights_it_uses(small, home, setting, models):
    repair = finished_repair_of(queued_campaign(small, inputs=1))
    user = queued_campaign(small, 200, name="After", **models, **{setting: str(repair.product)})
    assert f"the campaign “After” ({user.id})" in deletion_notice(repair)

    delete_run(repair)
    assert repair.id not in [store.id for store in list_runs()]
    with pytest.raises(FuzzLensError, match="There is no run"):
        open_store(repair.id)
    assert_runs_and_reproduces(user)

    delete_run(user)
    assert repair.id not in " ".join(folders_in(home / "runs"))


def test_a_campaign_outlives_its_model_its_referee_and_its_data(small, digits_file, home):
    entries = [add_model("Mine"), add_model("Judge", "lenet4"), add_data("Digits", digits_file)]
    sources = {"model": "library:Mine", "referee": "library:Judge", "data": "library:Digits"}
    user = queued_campaign(small, 200, **sources)
    for entry in entries:
        assert user.id in deletion_notice(entry)
        delete_entry(entry)
    assert library.entries("model") == []
    assert library.entries("data") == []
    assert library.title(user.settings.model) == "Mine"
    assert_runs_and_reproduces(user)

    delete_run(user)
    assert list((home / "library").glob("*/*")) == []


def test_a_repair_stays_for_a_library_model_and_that_for_its_run(small, home):
    repair = finished_repair_of(queued_campaign(small, inputs=1))
    with library.draft("model", "Repaired") as entry:
        entry.values.update(model="lenet1", weights=str(repair.product))
        entry.save()
    user = queued_campaign(small, 200, model="library:Repaired")
    user.mark(RunState.PAUSED)
    assert "the library's model “Repaired”" in deletion_notice(repair)
    assert user.id in deletion_notice(repair)
    delete_run(repair)
    delete_entry(entry)
    assert repair.product.exists()
    delete_run(user)
    assert not repair.folder.exists()


def test_a_campaign_keeps_its_generator(small):
    training = create_run(GeneratorSettings())
    shutil.copy(locate_generator("mnist-lenet1"), training.product)
    training.mark(RunState.FINISHED)
    user = queued_campaign(small, 64, strategy="fuzzgan", generator=training.id, criteria=[])
    assert user.id in deletion_notice(training)
    delete_run(training)
    worker.work(user)
    assert user.progress().inputs == 64


def test_a_campaign_stays_only_for_a_repair_that_has_yet_to_read_it(small):
    needed = queued_campaign(small, inputs=1)
    needed.mark(RunState.FINISHED)
    repair = create_run(RepairSettings(runs=(needed.id,)))
    assert "nothing breaks" in deletion_notice(needed)
    delete_run(needed)
    assert open_store(repair.settings.runs[0]).settings == needed.settings

    read = queued_campaign(small, inputs=1)
    finished_repair_of(read)
    assert "is not affected" in deletion_notice(read)
    delete_run(read)
    assert not read.folder.exists()


def test_what_nothing_uses_is_deleted_whole_even_if_a_run_is_named_like_it(small, home):
    entry = add_model("Unused")
    store = queued_campaign(small, inputs=1, name=entry.source)
    store.mark(RunState.STOPPED)
    assert deletion_notice(entry) == ""
    assert deletion_notice(store) == ""
    delete_entry(entry)
    assert not entry.folder.exists()
    delete_run(store)
    assert folders_in(home / "runs") == []
