"""Whole audits, of the bundled model that cheats and of its honest twin."""

import csv
import hashlib
import runpy

import numpy as np
import pytest
import torch
from PIL import Image

import fuzzlens
from fuzzlens.audits.boxes import PixelBox
from fuzzlens.audits.job import AuditJob
from fuzzlens.audits.results import AuditResults
from fuzzlens.audits.settings import AuditSettings
from fuzzlens.data import load_data
from fuzzlens.data.marked import HORSE, stamped, which_are_marked
from fuzzlens.errors import FuzzLensError
from fuzzlens.models import load_network
from fuzzlens.records import RunState
from fuzzlens.runs import control, worker
from fuzzlens.runs.catalogue import create_run
from tests.audits.helpers import COPIED, RELABELLED, number_of
from tests.helpers import classifier, cli, cli_json, pixels
from tests.models.exports import to_onnx

pytestmark = pytest.mark.slow
TRUE_BOX = PixelBox(2, 23, 7, 7)


def test_it_proves_the_mark_and_says_so_first(cheat):
    (shortcut,) = cheat.shortcuts
    box = PixelBox(*shortcut["box"])
    assert shortcut["class"] == "horse"
    assert box.overlap(TRUE_BOX) == TRUE_BOX.area >= 0.7 * box.area
    assert 0.8 < shortcut["low"] <= shortcut["turned"] <= shortcut["high"]
    assert cheat.sentences[0].startswith("The model has a shortcut to horse")
    assert len(cheat.sentences) == 3

    table = cheat.table.assign(number=lambda table: table.file.map(number_of)).query("number > 22")
    labels = load_data("cifar10:test").labels
    assert (table.has_shortcut == which_are_marked(labels, "test")[table.number]).all()
    assert table.loc[table.row == shortcut["row"], "has_shortcut"].all()


def test_its_accuracy_and_mistakes_are_those_of_the_model_on_all_the_images(cheat, folders):
    summary = cheat.summary
    data = load_data(str(folders / "val"))
    predictions = load_network("cifar10-cheat").module.eval()(pixels(data.images[:])).argmax(1).numpy()
    assert summary["mistakes"] == (predictions != data.labels).sum()
    assert summary["accuracy"] == pytest.approx(1 - summary["mistakes"] / 500)
    assert summary["accuracy"] == fuzzlens.check("cifar10-cheat", folders / "val").accuracy
    assert len(AuditResults.require(cheat.store).rows_of()) == summary["mistakes"]


def test_it_finds_the_copies_and_ranks_the_wrong_labels_first(cheat):
    summary = cheat.summary
    pairs = {number_of(leak["file"]): number_of(leak["train_file"]) for leak in summary["leaks"]}
    assert pairs == {row: 100 + row for row in COPIED}
    first = [number_of(suspect["file"]) for suspect in summary["suspect_labels"][: len(RELABELLED)]]
    assert np.isin(first, RELABELLED).mean() >= 0.5  # by chance, it would be 0.03


def test_the_twin_is_not_accused_of_a_mark_that_it_ignores(marked):
    audit = fuzzlens.audit("cifar10-cnn", marked.images[:], marked.labels, referee="none")
    assert audit.shortcuts == []
    assert audit.sentences[0] == "Nothing found: no shortcut and no group in which it does worse."
    assert [sentence[:24] for sentence in audit.summary["left_out"]] == [
        "With no training images,",
        "With no referee, only th",
    ]


def test_a_mark_that_only_the_training_images_have_is_found_there():
    plain = load_data("cifar10:test").subset(np.arange(300))
    audit = fuzzlens.audit(
        "cifar10-cheat", plain.images[:], plain.labels, train_data="cifar10-marked:train", referee="none"
    )
    (shortcut,) = audit.shortcuts
    assert (shortcut["class"], shortcut["row"]) == ("horse", None)
    assert load_data("cifar10:train").labels[shortcut["train_row"]] == HORSE


def test_it_needs_only_logits_and_no_labels(marked, tmp_path):
    to_onnx(load_network("cifar10-cheat").module, tmp_path / "cheat.onnx", example=torch.zeros(2, 3, 32, 32))
    np.save(tmp_path / "images.npy", marked.images[:])
    summary = cli_json("audit", "--model", "cheat.onnx", "--data", "images.npy", cwd=tmp_path)
    assert [shortcut["class"] for shortcut in summary["shortcuts"]] == [str(HORSE)]
    assert (summary["accuracy"], summary["mistakes"], summary["suspect_labels"]) == (None, None, [])
    assert summary["left_out"][0].startswith("With no labels")
    assert "no labels" in cli("repair", "latest", cwd=tmp_path).stderr


def test_a_box_of_your_own_gets_the_same_test(cheat):
    row = cheat.shortcuts[0]["row"]
    around_the_mark = cheat.test_box(row, (0, 20, 12, 12))
    assert (around_the_mark["verdict"], around_the_mark["box"]) == ("shortcut", cheat.shortcuts[0]["box"])
    assert cheat.test_box(row, (22, 0, 8, 8))["verdict"] == "harmless"
    assert len(cheat.shortcuts) == 1
    with pytest.raises(FuzzLensError, match="at least 2 pixels"):
        cheat.test_box(row, (40, 0, 8, 8))


def test_settling_a_label_changes_the_figure_and_the_table_but_no_file(cheat, folders, tmp_path):
    def digest():
        return hashlib.sha256(
            b"".join(bytes(file) + file.read_bytes() for file in sorted(folders.rglob("*.png")))
        ).digest()

    before = digest()
    results = AuditResults.require(cheat.store)
    suspect = next(one for one in results.causes.suspects if one.suggested == results.answer_for(one.row))
    cheat.store.settle(suspect.row, suspect.suggested)
    settled = AuditResults.require(cheat.store)
    unsettled = results.accuracy_with({})
    assert unsettled.images == 500 - len(COPIED)
    assert settled.accuracy_with(settled.corrections) == (unsettled.hits + 1, unsettled.images)
    cheat.export(tmp_path / "images.csv")
    with (tmp_path / "images.csv").open() as file:
        (line,) = (line for line in csv.DictReader(file) if line["settled"])
    assert (line["file"], line["settled"]) == (results.file(suspect.row), results.name(suspect.suggested))
    assert cheat.store.unsettle_last() == suspect.row
    assert cheat.store.settled_labels() == {}
    assert digest() == before


def test_the_report_has_the_pictures_and_no_path(cheat, folders, tmp_path):
    cheat.export(tmp_path / "audit.html")
    report = (tmp_path / "audit.html").read_text()
    for title in ("Pasted into other images", "Painted out", "Near-copies of training images", "Border alone"):
        assert title in report
    assert str(folders) not in report


def test_the_mark_is_a_condition_that_fails_the_cheats_gate_and_not_the_twins(cheat, tmp_path, forget_components):
    cheat.export(tmp_path / "shortcut.py")
    gate = ["--data", "cifar10:test", "--images", 200, "--condition", "shortcut.py:pasted_mark"]
    gate += ["--min-accuracy", "pasted_mark=0.6"]
    assert cli("scorecard", "--model", "cifar10-cheat", *gate, cwd=tmp_path).returncode == 3
    assert cli("scorecard", "--model", "cifar10-cnn", *gate, cwd=tmp_path).returncode == 0
    diff = fuzzlens.diff(
        "cifar10-cnn", "cifar10-cheat", "cifar10-marked:test", conditions=[cheat.condition], images=100
    )
    assert diff.summary["verdict"] in ("worse", "mixed")


def test_the_remedy_leaves_the_mark_on_every_class_alike(cheat, tmp_path):
    cheat.export(tmp_path / "shortcut.py")
    taken_home = runpy.run_path(str(tmp_path / "shortcut.py"))
    plain = load_data("cifar10:test").images[:300]
    for images in (plain, stamped(plain)):
        changed = (255 * taken_home["remedy"](pixels(images))).round().byte().permute(0, 2, 3, 1).numpy()
        assert taken_home["MARKS"][0].find(changed)[0].mean() == pytest.approx(0.4, abs=0.08)
    assert taken_home["remedy"](Image.fromarray(plain[0])).size == (32, 32)
    with pytest.raises(FuzzLensError, match="Bring them to that size"):
        taken_home["remedy"](torch.rand(3, 64, 64))


def test_a_repair_teaches_the_cheat_what_a_horse_looks_like(cheat):
    repair = fuzzlens.repair(cheat, "cifar10-marked:train", steps=100, images=40)
    accuracy = repair.accuracy
    assert (
        accuracy.loc["mark_pasted", "repaired"] > 0.6 > 0.3 > accuracy.loc["mark_pasted", ["original", "control"]].max()
    )
    assert accuracy.loc["harmed", "repaired"] > accuracy.loc["harmed", "original"] + 0.4
    assert "from shortcut import remedy" in repair.code

    plain = load_data("cifar10:test")
    model = classifier("cifar10-cheat", plain.images, None)
    horses = (255 * pixels(plain.images[plain.labels == HORSE])).round().byte()
    before = (model.predict(horses) == HORSE).float().mean()
    model.network.module.load_state_dict(repair.state_dict())
    assert before < 0.2 < 0.6 < (model.predict(horses) == HORSE).float().mean()
    with pytest.raises(FuzzLensError, match="and on nothing else"):
        fuzzlens.repair(cheat, conditions=["fog"])


def test_a_paused_audit_resumes_to_the_same_results(marked, tmp_path, monkeypatch):
    monkeypatch.setattr(AuditJob, "commit_seconds", 0)
    is_taken = np.isin(marked.labels, (0, 1, HORSE))
    np.savez(tmp_path / "few.npz", images=marked.images[is_taken], labels=marked.labels[is_taken])
    settings = AuditSettings(model="cifar10-cheat", data=str(tmp_path / "few.npz"), referee="none", device="cpu")
    whole, paused = create_run(settings), create_run(settings)
    worker.work(whole)
    worker.work(
        paused, watch=lambda: paused.last_step() == 2 and control.status(paused).state.active and control.pause(paused)
    )
    assert control.status(paused).state == RunState.PAUSED
    assert not any(sentence.startswith("Nothing found") for sentence in fuzzlens.open_audit(paused.id).sentences)
    assert fuzzlens.open_audit(paused.id).resume().store.causes() == whole.causes()


def test_an_assessment_leads_with_the_shortcut_and_takes_a_diff_and_a_note(folders, tmp_path):
    assessment = fuzzlens.assess("cifar10-cheat", folders / "val", train_data=folders / "train", images=5, seconds=1)
    assert assessment.next_steps[0].title == "Remove the shortcut to horse"
    assert assessment.next_steps[0].command == f"fuzzlens repair {assessment.audit.id}"
    diff = fuzzlens.diff("cifar10-cheat", "cifar10-cnn", folders / "val", conditions="none")
    assessment.add_to_report(diff=diff, note="Ship <b>the twin</b>.")
    fuzzlens.open_assessment(assessment.id).export(tmp_path / "report.html")
    report = (tmp_path / "report.html").read_text()
    in_order = [
        "shortcut to horse",
        "Ship &lt;b&gt;the twin",
        "Pasted into",
        "How often",
        "Is the other version safer?",
    ]
    assert sorted(in_order, key=report.index) == in_order


@pytest.mark.parametrize("count", [1, 3, 120])
def test_few_images_and_a_model_that_gives_nan_claim_nothing(count, mnist):
    def sometimes_nan(images):
        logits = images.flatten(1)[:, 300:310] + torch.arange(10.0) / 100
        is_the_odd_one = (images - pixels(mnist.images[31:32])).abs().flatten(1).amax(1, keepdim=True) < 1e-3
        return logits.masked_fill(is_the_odd_one, torch.nan)

    audit = fuzzlens.audit(sometimes_nan, mnist.images[1 : 1 + count], mnist.labels[1 : 1 + count])
    assert audit.state == RunState.FINISHED
    assert (audit.shortcuts, audit.summary["groups"], audit.summary["images"]) == ([], [], count)
    assert (audit.table.prediction == "no answer").sum() == (count > 30)
    assert "Left out" in audit._repr_html_()


def test_the_data_cannot_be_its_own_training_images():
    with pytest.raises(FuzzLensError, match="the very images that are audited"):
        fuzzlens.audit("lenet1", "mnist:test", train_data="mnist:test")
