from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

import fuzzlens
from fuzzlens.errors import FuzzLensError
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.models import load_network
from fuzzlens.records import NO_SEED, RunState
from fuzzlens.repair.findings import SplitFindings, split_by_seed
from fuzzlens.repair.inputs import RepairInputs
from fuzzlens.repair.job import RepairJob
from fuzzlens.repair.settings import RepairSettings
from fuzzlens.runs import control, worker
from fuzzlens.runs.catalogue import create_run, open_store
from tests.gan.helpers import save_rows
from tests.helpers import cli, cli_json, digit_folders, fuzz


def origins(findings):
    """The seed of each finding or, for a generated one, its image."""
    return {finding.image.tobytes() if finding.seed_id == NO_SEED else finding.seed_id for finding in findings}


@given(st.lists(st.integers(NO_SEED, 9), min_size=2).filter(lambda seeds: len(set(seeds)) > 1), st.integers(4, 40))
def test_no_seed_or_image_is_on_both_sides_of_the_split(seeds, limit):
    findings = [SimpleNamespace(seed_id=seed, image=np.array([index % 3])) for index, seed in enumerate(seeds)]
    train, held_out = split_by_seed(findings, limit, np.random.default_rng(0))
    assert origins(train).isdisjoint(origins(held_out))
    assert 0 < len(train) <= limit // 2
    assert 0 < len(held_out) <= limit // 2


def test_no_image_that_judges_a_repair_is_the_seed_of_a_finding_that_it_trains_on(mnist):
    run = fuzz("lenet1", inputs=2000)
    settings = RepairSettings(runs=(run.id,), method="findings", images=1000)
    inputs = RepairInputs.open(settings, InMemoryInputs())
    seed_of = {image.tobytes(): seed for image, seed in zip(run.images, run.findings.seed_id, strict=True)}
    trained_seeds = {seed_of[image.tobytes()] for image in inputs.findings.taught.images}
    held_out_seeds = [seed_of[image.tobytes()] for image in inputs.findings.held_out.images]
    assert sorted([*trained_seeds, *held_out_seeds]) == sorted(
        set(run.findings.query("verdict == 'confirmed'").seed_id)
    )
    clean_rows = RepairJob(settings, inputs).state()["held_out/rows"]
    assert sorted([*trained_seeds, *clean_rows]) == list(range(len(mnist)))


@pytest.mark.slow
def test_findings_of_two_strategies_repair_what_plain_retraining_does_not(tmp_path, mnist, mnist_train):
    training = save_rows(tmp_path / "train.npz", mnist_train, slice(6400))
    profile_data = save_rows(tmp_path / "profile.npz", mnist_train, slice(500))
    test = save_rows(tmp_path / "test.npz", mnist, slice(-1000, None))
    digest_before = load_network("lenet1").digest
    generated = fuzz(
        "lenet1", test, profile_data=profile_data, preset="mnist-fuzzgan", generator="mnist-lenet1", inputs=600
    )
    mutated = fuzz("lenet1", test, profile_data=profile_data, inputs=2000)
    flags = [
        "--method",
        "findings",
        "--data",
        training,
        "--epochs",
        1,
        "--share",
        0.3,
        "--rate",
        0.002,
        "--fresh-inputs",
        256,
    ]
    result = cli_json("repair", generated.id, mutated.id, *flags)

    accuracy = result["report"]["accuracy"]
    assert accuracy["held_out"]["original"] == 0
    assert accuracy["held_out"]["repaired"] > accuracy["held_out"]["control"] + 0.2
    assert accuracy["clean"]["repaired"] > 0.98
    fresh = result["report"]["fresh"]
    assert set(fresh) == {"fuzzgan", "deephunter"}
    assert fresh["fuzzgan"]["repaired"] < fresh["fuzzgan"]["control"] * 0.7
    assert load_network("lenet1").digest == digest_before
    measured = fuzzlens.measure("lenet1", test, weights=result["product"], criteria="nc").accuracy
    assert measured == pytest.approx(accuracy["clean"]["repaired"], abs=0.002)
    assert "held-out findings" in cli("resume", result["run"]).stdout


@pytest.mark.slow
def test_a_repair_paused_in_each_stage_ends_the_same(tmp_path, mnist, mnist_train, monkeypatch):
    monkeypatch.setattr(RepairJob, "commit_seconds", 0)
    training = save_rows(tmp_path / "train.npz", mnist_train, slice(300))
    test = save_rows(tmp_path / "test.npz", mnist, slice(250))
    run = fuzz("lenet1", test, inputs=1500, guide="nc", criteria=[])
    settings = RepairSettings(
        runs=(run.id,), method="findings", data=training, epochs=2, fresh_inputs=400, images=10, device="cpu"
    )

    paused = create_run(settings)
    for stage in ("Training the control with AugMix", "Fuzzing the control with AugMix", "Training the repaired model"):

        def pause_in_the_stage(stage=stage):
            if paused.last_point().get("stage") == stage:
                control.pause(paused)

        worker.work(paused, watch=pause_in_the_stage)
        assert control.status(paused).state == RunState.PAUSED
        control.requeue(paused)
    worker.work(paused)
    undisturbed = create_run(settings)
    worker.work(undisturbed)
    assert paused.meta("report") == undisturbed.meta("report")
    torch.testing.assert_close(load_file(paused.product), load_file(undisturbed.product), atol=0, rtol=0)


def assert_refused(runs, words):
    with pytest.raises(FuzzLensError, match=words):
        worker.check(RepairSettings.build({"runs": [run.id for run in runs], "method": "findings"}))


def test_impossible_repairs_are_refused(mnist):
    attack = {"strategy": "attack", "guide": "nc", "criteria": [], "seeds": 20, "inputs": 20}
    assert_refused([], "No campaign is chosen")
    assert_refused([fuzz("lenet1", **attack), fuzz("lenet5", **attack)], "differ in their model")
    unchecked = fuzz("lenet1", referee="none", **attack)
    assert unchecked.summary["findings"] > 0
    assert_refused([unchecked], "no confirmed findings")
    assert_refused([fuzz("lenet1", mnist.images[:100], **attack)], "objects in a Python program")


def test_training_data_with_other_labels_is_refused_until_it_has_its_own_mapping(tmp_path, mnist, mnist_train):
    tested = digit_folders(tmp_path / "test", mnist, count=200)
    training = digit_folders(tmp_path / "train", mnist_train, count=200, name=lambda label: str((label + 1) % 10))
    run = fuzz("lenet1", tested, strategy="attack", guide="nc", criteria=[], referee="mnist-referee", inputs=200)
    values = {"runs": [run.id], "data": training}
    with pytest.raises(FuzzLensError, match=r"the labels seem wrong.*--map"):
        worker.check(RepairSettings.build(values))
    mapping = {(label + 1) % 10: label for label in range(10)}
    worker.check(RepairSettings.build({**values, "mapping": mapping}))


def test_a_fresh_campaign_that_generates_is_no_longer_than_the_first():
    generated = fuzzlens.fuzz("lenet1", "mnist:test", preset="mnist-fuzzgan", inputs=16, criteria=[], device="cpu")
    mutated = fuzz("lenet1", inputs=1500, guide="nc", criteria=[])
    stores = [open_store(run.id) for run in (generated, mutated)]
    findings = SplitFindings.gather(stores, RepairSettings(runs=(generated.id, mutated.id), method="findings"))
    budgets = {campaign.strategy.generates: campaign.budget.inputs for campaign in findings.campaigns}
    assert budgets == {True: 16, False: 20_000}
