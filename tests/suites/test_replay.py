"""Replaying a suite on other models, and as a gate."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import fuzzlens
from fuzzlens.data.labels import Classes, imagenet_names
from fuzzlens.errors import DataError, RunError
from fuzzlens.replays.classes import match_labels
from fuzzlens.suites.file import read_suite
from fuzzlens.text import distinct
from tests.diffs.helpers import lenet1, reversed_weights
from tests.helpers import fuzz, pixels, write_files
from tests.runs.helpers import invoke
from tests.suites.helpers import WORDS, rewritten, small_campaign


def test_the_old_model_repeats_every_mistake_and_another_is_right_where_it_says_the_label(suite_file, lenet5):
    old = fuzzlens.replay(suite_file, "lenet1", classes=WORDS)
    assert old.cases == old.failing > 10
    assert old.answers.answer.tolist() == old.answers.mistaken_for.tolist()
    assert old.answers.seed_is_right.all()

    new = fuzzlens.replay(suite_file, "lenet5", classes=WORDS)
    images = np.stack([new.image(case) for case in new.answers.id])
    expected = np.array(WORDS)[lenet5.logits(pixels(images)).argmax(1)] == new.answers.label
    assert new.answers.fixed.tolist() == expected.tolist()
    assert 0 < new.fixed < new.cases
    by_weakness = new.answers.groupby(["needs", "label", "mistaken_for"]).fixed.sum()
    assert sorted(new.weaknesses.fixed) == sorted(by_weakness)
    assert new.weaknesses.failing.is_monotonic_decreasing
    assert "flatter any new model" in new.sentences[-1]


def test_labels_are_matched_by_name_whatever_the_order_of_the_outputs(suite_file, tmp_path):
    torch.save(reversed_weights(), tmp_path / "reversed.pt")
    named = fuzzlens.replay(suite_file, "lenet1", weights=tmp_path / "reversed.pt", classes=WORDS[::-1])
    assert named.answers.answer.tolist() == named.answers.mistaken_for.tolist()

    unnamed = fuzzlens.replay(suite_file, "lenet1", weights=tmp_path / "reversed.pt")
    assert "taken to be in the old model's order" in " ".join(unnamed.warnings)
    assert "unchanged seeds wrong" in unnamed.warnings[-1]


def test_a_label_that_the_model_lacks_is_refused_until_it_is_mapped_or_skipped(suite_file):
    whole = fuzzlens.replay(suite_file, "lenet1", classes=WORDS)
    label = whole.answers.label[0]
    renamed = ["other" if word == label else word for word in WORDS]
    with pytest.raises(DataError, match=f"--map {label}=CLASS"):
        fuzzlens.replay(suite_file, "lenet1", classes=renamed)
    mapped = fuzzlens.replay(suite_file, "lenet1", classes=renamed, mapping={label: "other"})
    assert mapped.answers.equals(whole.answers)
    skipped = fuzzlens.replay(suite_file, "lenet1", classes=renamed, mapping={label: "skip"})
    assert skipped.cases == (whole.answers.label != label).sum()


@pytest.mark.slow
def test_imagenets_two_cranes_keep_their_own_outputs(suite_file, tmp_path):
    names = distinct(Classes(1000, imagenet_names()).titles)

    def as_imagenet(manifest):
        manifest["classes"] = names
        manifest["cases"] = [
            case | {"label": names[place]} for case, place in zip(manifest["cases"], (134, 517), strict=False)
        ]

    suite = read_suite(rewritten(suite_file, tmp_path / "x.suite", as_imagenet))
    assert match_labels(suite, 1000, imagenet_names(), {}).outputs == {"crane (134)": 134, "crane (517)": 517}


def test_a_model_of_another_size_and_in_colour_gets_the_pictures_resized_and_not_cropped_again(tmp_path, mnist):
    files = {
        f"{mnist.labels[row]}/{row}.png": np.asarray(Image.fromarray(np.pad(mnist.images[row, ..., 0], 14)))
        for row in range(40)
    }
    run = small_campaign(write_files(tmp_path / "digits", files), classes=None, size=28, crop=0.5)

    class Larger(nn.Module):
        def __init__(self):
            super().__init__()
            self.shrink = nn.Conv2d(3, 1, 2, stride=2, bias=False)
            nn.init.constant_(self.shrink.weight, 1 / 12)
            self.lenet = lenet1()

        def forward(self, images):
            return self.lenet(self.shrink(images))

    replay = fuzzlens.replay(run, Larger(), size=56, crop=0.5, interpolation="nearest")
    assert replay.cases > 10
    assert replay.answers.answer.tolist() == replay.answers.mistaken_for.tolist()
    assert "If it was trained alike, give that too (--size 28)." in " ".join(fuzzlens.replay(run, lenet1()).warnings)


def test_the_gate_counts_failing_cases_and_junit_has_a_test_for_each_weakness(suite_file, tmp_path):
    command = ("replay", suite_file, "--model", "lenet5", "--junit", tmp_path / "junit.xml")
    result = invoke(*command, "--json")
    printed = json.loads(result.stdout)
    assert result.exit_code == 0
    assert printed["cases"] == printed["fixed"] + printed["failing"]

    result = invoke(*command, "--max-failing", printed["failing"])
    counts = ElementTree.parse(tmp_path / "junit.xml").find("testsuite").attrib
    assert result.exit_code == 0
    assert "`fuzzlens diff`" in result.stdout
    assert counts["failures"] == "0"
    assert int(counts["skipped"]) == printed["failing_weaknesses"]

    result = invoke(*command, "--max-failing", printed["failing"] - 1)
    counts = ElementTree.parse(tmp_path / "junit.xml").find("testsuite").attrib
    assert result.exit_code == 3
    assert int(counts["tests"]) == 1 + printed["weaknesses"]
    assert int(counts["failures"]) == 1 + printed["failing_weaknesses"]


def test_a_gate_with_no_case_fails(suite_file):
    run = small_campaign(inputs=0)
    assert invoke("replay", run.id, "--model", "lenet1").exit_code == 0
    result = invoke("replay", "latest", "--model", "lenet1", "--max-failing", 5)
    assert result.exit_code == 3
    assert "Nothing was tested" in result.stderr
    all_skipped = fuzzlens.replay(suite_file, "lenet1", mapping=dict.fromkeys(WORDS, "skip"))
    with pytest.raises(AssertionError, match="Nothing was tested"):
        all_skipped.assert_fixed(max_failing=100)


def test_a_source_that_is_not_there_is_named(tmp_path):
    with pytest.raises(DataError, match="No such file"):
        fuzzlens.replay(str(tmp_path / "missing.suite"), "lenet1")
    with pytest.raises(RunError, match=r"There is no run 'missing'.*\.suite file"):
        fuzzlens.replay("missing", "lenet1")


def test_another_checkpoint_of_the_old_model_is_fed_as_that_was(tmp_path):
    (tmp_path / "net.py").write_text("from fuzzlens.models.architectures import lenet1 as build\n")
    torch.save(lenet1().state_dict(), tmp_path / "old.pt")
    torch.save(lenet1().half().state_dict(), tmp_path / "new.pt")
    model = f"{tmp_path / 'net.py'}:build"
    run = fuzz(model, weights=tmp_path / "old.pt", normalise="0.3/0.5", mutators="rotate", inputs=500, referee="none")
    assert fuzzlens.replay(run, model, weights=tmp_path / "new.pt").fixed == 0
    assert fuzzlens.replay(run, model, weights=tmp_path / "new.pt", normalise="none").fixed > 0
