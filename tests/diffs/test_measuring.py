"""What a diff shows to its two models, and how it matches their classes."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import fuzzlens
from fuzzlens import library
from fuzzlens.diffs.class_matching import match_classes
from fuzzlens.diffs.settings import DiffSettings
from fuzzlens.errors import ModelError, RunError, SettingsError
from fuzzlens.runs import control, worker
from fuzzlens.runs.catalogue import create_run
from fuzzlens.runs.deletion import delete_entry
from fuzzlens.runs.dependencies import users_of
from tests.diffs.helpers import CONDITIONS, BlindInTheDark, diff, lenet1, reversed_weights
from tests.helpers import digit_folders, pixels, wait_for, write_files
from tests.runs.helpers import held_worker
from tests.scorecards.helpers import scorecard

WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


def test_each_side_is_that_models_own_scorecard():
    result = diff("lenet1", "lenet4")
    for side, model in (("old", "lenet1"), ("new", "lenet4")):
        card = scorecard(model, images=60, conditions=CONDITIONS)
        assert result.cells[side].tolist() == card.cells.accuracy.tolist()
        assert result.clean[side] == card.clean


def test_a_model_against_itself_shows_no_clear_difference_and_says_that_it_is_the_same():
    result = diff(new_model="lenet1", images=200)
    assert result.verdict == "no clear difference"
    assert result.cells.broken.sum() == 0
    assert result.regressions.empty
    assert "same weights" in result.warnings[0]
    result.assert_not_worse()


def test_the_pictures_are_inputs_on_which_the_two_models_give_the_answers_shown():
    result = diff(lenet1(), BlindInTheDark())
    examples = result.broken("low_light")
    assert len(examples) == 8
    assert len({example.row for example in examples}) == 8
    images = pixels(np.stack([example.image for example in examples]))
    assert [str(digit) for digit in lenet1()(images).argmax(1).tolist()] == [example.label for example in examples]
    assert [str(digit) for digit in BlindInTheDark()(images).argmax(1).tolist()] == [item.new for item in examples]
    assert result.broken("translate") == []


def test_classes_are_matched_by_name_and_a_checkpoints_own_names_outrank_the_old_models(tmp_path):
    torch.save({"state_dict": reversed_weights(), "classes": WORDS[::-1]}, tmp_path / "named.pt")
    torch.save(reversed_weights(), tmp_path / "bare.pt")
    assert diff(classes=WORDS, new_weights=tmp_path / "named.pt").cells.broken.sum() == 0
    assert diff(new_weights=tmp_path / "bare.pt", new_classes="9,8,7,6,5,4,3,2,1,0").cells.broken.sum() == 0
    unmatched = diff(classes=WORDS, new_weights=tmp_path / "bare.pt")
    assert unmatched.verdict == "worse"
    assert "new model reads the clean images little better than guessing" in unmatched.warnings[-1]


def test_a_class_that_one_model_lacks_is_named_and_lists_that_cannot_be_matched_are_refused():
    matching = match_classes(3, ["cat", "dog", "fox"], 3, ["Dog", "owl", "cat"])
    assert matching.names == ("cat", "dog", "fox", "owl")
    assert matching.of_new == [1, 3, 0]
    doubts = [fact.text for fact in matching.facts if fact.doubtful]
    assert doubts[0].startswith("Only the old model has 'fox'")
    assert doubts[1].startswith("Only the new model has 'owl'")
    assert match_classes(2, ["cat", "dog"], 2, []).facts[0].doubtful
    with pytest.raises(ModelError, match="no name in common"):
        match_classes(2, ["cat", "dog"], 2, ["car", "bus"])
    with pytest.raises(ModelError, match="--new-classes"):
        match_classes(2, ["cat", "dog"], 3, [])


class ForSignedPixels(nn.Module):
    def __init__(self):
        super().__init__()
        self.lenet = lenet1()

    def forward(self, images):
        return self.lenet(images / 2 + 0.5)


def test_each_model_has_its_own_normalisation_and_the_new_one_follows_the_old_by_default():
    assert diff(lenet1(), ForSignedPixels(), new_normalise="half").cells.broken.sum() == 0
    assert diff(ForSignedPixels(), nn.Sequential(ForSignedPixels()), normalise="half").cells.broken.sum() == 0
    assert diff(lenet1(), ForSignedPixels()).cells.broken.sum() > 0


def test_files_are_changed_once_and_then_framed_for_each_model(tmp_path, mnist):
    files = {}
    for number in range(30):
        digit = np.asarray(Image.fromarray(mnist.images[number, ..., 0]).resize((84, 84)))
        files[f"{mnist.labels[number]}/{number}.png"] = np.pad(digit, ((0, 0), (number, number)))
    write_files(tmp_path / "digits", files)
    larger = nn.Sequential(nn.AvgPool2d(2), lenet1())
    result = diff("lenet1", larger, tmp_path / "digits", new_size=56, mapping={"1": "skip"})
    assert result.images == np.count_nonzero(mnist.labels[:30] != 1)
    assert result.clean["old"] == result.clean["new"] == 1
    # Both see the same scene, so they fail together. Conditions drawn apart for each would fix and break many more.
    assert result.cells.old.min() < 0.5
    assert (result.cells.fixed + result.cells.broken).sum() <= 0.03 * result.cells.inputs.sum()

    squashed = diff("lenet1", None, tmp_path / "digits", new_crop="squash", conditions="translate")
    (example, *_) = squashed.broken()
    assert example.image.shape[0] == 28
    assert example.image.shape[1] > 28
    assert example.image.shape == example.clean_image.shape


def test_without_labels_it_counts_disagreements_and_calls_neither_model_worse(mnist):
    result = diff(lenet1(), BlindInTheDark(), mnist.images[:60])
    assert result.summary["measure"] == "agreement"
    assert result.verdict == "mixed"
    assert result.sentences[0] == "The two models disagree."
    assert result.cells.fixed.sum() == 0
    assert result.regressions.condition[0] == "low_light"
    with pytest.raises(AssertionError, match="Under low light, the answers differ"):
        result.assert_not_worse()

    rounded = lenet1().half().float()
    assert diff(lenet1(), rounded, mnist.images[:60]).verdict == "no clear difference"


def test_new_weights_for_a_module_go_into_a_copy_of_it(tmp_path):
    torch.save(reversed_weights(), tmp_path / "new.pt")
    result = diff(lenet1(), new_weights=tmp_path / "new.pt")
    assert result.clean["old"] > 0.9
    assert result.clean["new"] < 0.1


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"new_weights": ""}, "new_weights = '': it is empty"),
        ({"new_model": " "}, "new model is empty"),
        ({"new_size": "big"}, "new_size = 'big'"),
        ({"tolerance": 2}, "percentage with its sign"),
        ({"tolerance": 1}, "write 1%"),
        ({"new_model": "vgg11-slim"}, "trained on CIFAR-10"),
    ],
)
def test_impossible_settings_are_refused(values, message):
    with pytest.raises(SettingsError, match=message):
        diff(**values)


def test_advice_about_the_new_model_names_its_own_flags():
    with pytest.raises(ModelError, match=r"Cannot use the new model.*--new-weights"):
        diff(new_model="best.pth")


@pytest.mark.slow
def test_it_ends_the_same_after_a_kill_and_refuses_to_go_on_with_other_weights(tmp_path):
    torch.save(reversed_weights(), tmp_path / "new.pt")
    values = {"model": "lenet1", "new_weights": str(tmp_path / "new.pt"), "images": 60, "conditions": CONDITIONS}
    store = create_run(DiffSettings.build({**values, "device": "cpu"}))
    with held_worker(store, last_step=8):
        wait_for(lambda: store.last_step() == 8)
    result = fuzzlens.open_diff(store.id)
    assert result.state == "interrupted"
    assert result.images == 8
    with pytest.raises(AssertionError, match="The run is interrupted"):
        result.assert_not_worse()

    torch.save(lenet1().state_dict(), tmp_path / "new.pt")
    with pytest.raises(RunError, match="The new model has changed"):
        result.resume()
    torch.save(reversed_weights(), tmp_path / "new.pt")
    assert result.resume().cells.equals(diff(**values).cells)


def test_it_resumes_from_anywhere_after_its_new_model_was_deleted_from_the_library(tmp_path, monkeypatch, mnist):
    with library.draft("model", "Tuned") as entry:
        entry.values.update(model="lenet4")
    digit_folders(tmp_path / "digits", mnist, count=10)
    monkeypatch.chdir(tmp_path)
    store = create_run(DiffSettings(model="lenet1", new_model="library:Tuned", data="digits", conditions=("fog",)))
    assert [user.id for user in users_of(entry)] == [store.id]
    delete_entry(entry)
    monkeypatch.chdir(tmp_path.parent)
    worker.work(store)
    assert control.status(store).state == "finished"
    assert store.setup().new_title == "Tuned"
