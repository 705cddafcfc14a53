from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

import fuzzlens
from fuzzlens import worker
from fuzzlens.errors import FuzzLensError
from fuzzlens.models import load_network
from fuzzlens.repair.data import RepairData, split_by_seed
from fuzzlens.repair.job import Repair
from fuzzlens.runs import control, create_run
from fuzzlens.settings.repair import RepairSettings
from tests.helpers import cli, cli_json, fuzz


@pytest.fixture
def training(tmp_path, mnist_train):
    np.savez(tmp_path / "train.npz", images=mnist_train.images[:600], labels=mnist_train.labels[:600])
    return str(tmp_path / "train.npz")


@given(st.lists(st.integers(-1, 9), min_size=2).filter(lambda seeds: len(set(seeds)) > 1), st.integers(4, 40))
def test_no_seed_or_image_is_on_both_sides_of_the_split(seeds, most):
    findings = [SimpleNamespace(seed_id=seed, image=np.array([place % 3])) for place, seed in enumerate(seeds)]
    halves = split_by_seed(findings, most, np.random.default_rng(0))
    origins = [{each.seed_id if each.seed_id >= 0 else each.image.tobytes() for each in half} for half in halves]
    assert not origins[0] & origins[1]
    assert all(0 < len(half) <= most // 2 for half in halves)


def test_clean_images_leave_out_the_seeds_that_were_taught(mnist):
    run = fuzz("lenet1", inputs=5000)
    evidence = RepairData.gather(RepairSettings(runs=(run.id,)))
    seed_of = {image.tobytes(): seed for image, seed in zip(run.images, run.findings.seed_id, strict=True)}
    train_findings = {mnist.images[seed_of[image.tobytes()]].tobytes() for image in evidence.train_findings.images}
    assert len(evidence.train_findings) + len(evidence.held_out) == run.summary["confirmed"]
    assert len(evidence.clean) == 10_000 - len(train_findings)
    assert not train_findings & {image.tobytes() for image in evidence.clean.images}
    assert len(evidence.mixed()) == 3 * len(evidence.held_out)


def test_findings_of_two_strategies_repair_what_plain_retraining_does_not(tmp_path, mnist_train):
    np.savez(tmp_path / "third.npz", images=mnist_train.images[:20_000], labels=mnist_train.labels[:20_000])
    before = load_network("lenet1").digest
    runs = [fuzz("lenet1", preset="mnist-fuzzgan", inputs=1500).id, fuzz("lenet1", inputs=5000).id]
    result = cli_json("repair", *runs, "--data", tmp_path / "third.npz", "--epochs", 1, "--fresh-inputs", 600)
    accuracy, fresh = result["report"]["accuracy"], result["report"]["fresh"]
    assert accuracy["held_out"]["original"] == 0
    assert accuracy["held_out"]["repaired"] > accuracy["held_out"]["control"] + 0.2
    assert accuracy["clean"]["repaired"] > 0.98
    assert set(fresh) == {"fuzzgan", "deephunter"}
    assert fresh["fuzzgan"]["repaired"] < fresh["fuzzgan"]["control"] * 0.7
    assert load_network("lenet1").digest == before
    measured = fuzzlens.measure("lenet1", "mnist:test", weights=result["product"], criteria="nc").accuracy
    assert measured == pytest.approx(accuracy["clean"]["repaired"], abs=0.002)
    assert "held-out findings" in cli("resume", result["run"]).stdout


def test_a_repair_paused_in_each_stage_ends_the_same(training, monkeypatch):
    monkeypatch.setattr(Repair, "commit_seconds", 0)
    run = fuzz("lenet1", inputs=3000, guide="nc", criteria=[])
    settings = RepairSettings(runs=(run.id,), data=training, epochs=2, fresh_inputs=600, device="cpu")
    paused, undisturbed = create_run(settings), create_run(settings)
    for stop in (3, 10):
        worker.work(paused, watch=lambda stop=stop: paused.last_step() == stop and control.pause(paused))
        control.requeue(paused)
    for store in (paused, undisturbed):
        worker.work(store)
    assert paused.meta("report") == undisturbed.meta("report")
    torch.testing.assert_close(load_file(paused.product), load_file(undisturbed.product), atol=0, rtol=0)


def test_impossible_repairs_are_refused(mnist):
    one, five, unchecked = fuzz("lenet1", inputs=2000), fuzz(inputs=2000), fuzz(inputs=2000, referee="none")
    in_memory = fuzz("lenet5", mnist.images[:100], inputs=10)
    cases = {
        (): "No campaign is chosen",
        (one.id, five.id): "differ in their model",
        (unchecked.id,): "no confirmed findings",
        (in_memory.id,): "objects in a Python program",
    }
    for runs, words in cases.items():
        with pytest.raises(FuzzLensError, match=words):
            worker.check(RepairSettings.build({"runs": runs}))
