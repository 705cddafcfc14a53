"""A user's function or transform as a mutator."""

import random
import runpy
import shlex
import shutil

import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter, ImageOps
from torchvision import transforms
from torchvision.transforms import v2

import fuzzlens
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.errors import FuzzLensError, SettingsError
from fuzzlens.models.pixels import to_device, to_host
from fuzzlens.mutators import apply_condition
from fuzzlens.records import RunState
from fuzzlens.runs.catalogue import create_run
from fuzzlens.scorecards.settings import ScorecardSettings
from fuzzlens.settings import files
from fuzzlens.settings.mutators import MutatorSettings
from tests.helpers import CPU, FIXTURES, assert_same_results, cli_json, fuzz, noise_images

pytestmark = pytest.mark.usefixtures("forget_components")
SMALL = {"seeds": 30, "inputs": 600, "referee": "none", "guide": "nc", "criteria": []}


@pytest.fixture
def mine(tmp_path):
    return shutil.copy(FIXTURES / "own_components.py", tmp_path / "mine.py")


def changed(function, images, severities=3, keys=0):
    return to_host(apply_condition(fuzzlens.add_mutator(function), to_device(images, CPU), severities, keys))


def mirror_one_tensor(image):
    _channels, _height, _width = image.shape
    return image.flip(2)


def mirror_annotated(image: np.ndarray):
    return np.flip(image, 1) / 255


MIRRORS = {
    "batch": lambda images: images.flip(3),
    "Pillow": ImageOps.mirror,
    "array": lambda array: array[:, ::-1],
    "array of floats from 0 to 1": mirror_annotated,
    "one tensor": mirror_one_tensor,
    "v2": v2.RandomHorizontalFlip(1),
    "v1 through Pillow": transforms.Compose([transforms.ToPILImage(), ImageOps.mirror, transforms.ToTensor()]),
}


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("form", MIRRORS)
def test_each_form_of_function_is_given_what_it_takes(form, channels):
    images = noise_images(3, (6, 9, channels))
    assert np.array_equal(changed(MIRRORS[form], images), images[:, :, ::-1])


def test_a_severity_reaches_the_function_and_zero_changes_nothing():
    def soften(image, severity):
        return image.filter(ImageFilter.GaussianBlur(severity + 1))

    def by_table(images, severity: int):
        return images * [0.8, 0.6, 0.4, 0.2, 0][severity - 1]

    images = noise_images(2, (8, 8, 3))
    softened = changed(soften, images, [0, 1.5])
    assert np.array_equal(softened[0], images[0])
    assert np.array_equal(softened[1], Image.fromarray(images[1]).filter(ImageFilter.GaussianBlur(2.5)))
    assert changed(by_table, images, 4.2).max() == 0


@pytest.mark.parametrize(
    "function",
    [
        lambda images: images * torch.rand(()),
        lambda images: images * random.random(),
        lambda images: images * np.random.rand(),
        lambda images, rng: images * rng.random(),
        v2.ColorJitter(0.9),
    ],
)
def test_randomness_follows_the_key_alone_and_leaves_the_callers_as_it_was(function):
    images = noise_images(1, (8, 8, 3)).repeat(3, axis=0)
    states = (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())
    first, second, third = changed(function, images, keys=[5, 6, 5])
    assert np.array_equal(first, third)
    assert not np.array_equal(first, second)
    assert np.array_equal(changed(function, images[:1], keys=6)[0], second)
    assert states == (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())


def only_mild(images, severity):
    return images if severity < 4 else 1 / 0


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda image: {}["missing"], "raised KeyError: 'missing'"),
        (lambda image: None, "returned nothing"),
        (v2.Resize(16), r"returned the shape \(1, 1, 16, 16\) for an image of 28×28"),
        (lambda images: images.clone() * 255, "returned values from 0 to 255.*clip"),
        (v2.Normalize([0.5], [0.2]), "do not normalise"),
        (lambda images: images.clone() / 0, "NaN or infinity"),
        (lambda images: images * np.random.default_rng().random(), "another result each time"),
        (lambda image, strength: image, r"takes \(image, strength\).*called severity"),
        (v2.ColorJitter, "is a class. Give an instance"),
        (only_mild, "At severity 4, the mutator only_mild raised ZeroDivisionError"),
    ],
)
def test_a_function_that_does_not_work_gets_a_message_with_the_cause(function, words):
    with pytest.raises(SettingsError, match=words):
        fuzzlens.scorecard("lenet1", "mnist:test", conditions=[function], images=2)


def test_a_function_that_suits_two_forms_is_a_warning_until_it_is_annotated():
    def patch(image):
        image[:4, :4] = 0
        return image

    def annotated_patch(image: np.ndarray):
        return patch(image)

    def warnings(function):
        return " ".join(fuzzlens.scorecard("lenet1", "mnist:test", conditions=function, images=2).warnings)

    assert "one thing to a tensor and another to an array" in warnings(patch)
    assert "to a tensor" not in warnings(annotated_patch)


@pytest.mark.parametrize("strategy", ["survey", "adaptive", "deephunter"])
def test_findings_of_functions_replay_and_shrink(strategy):
    def grain(images, severity):
        return images + 0.15 * severity * torch.randn_like(images)

    run = fuzz("lenet1", strategy=strategy, mutators=[grain, v2.RandomRotation(60)], **SMALL)
    findings = run.findings.groupby("needs").first()
    assert {"grain", "random_rotation"} <= set(findings.index)
    assert all(run.reproduce(finding).identical for finding in findings.id)
    finding = run.finding(findings.id["grain"])
    assert run.shrink(finding.id).change <= finding.change + 1e-6


def test_a_scorecard_a_diff_and_a_repair_take_a_function_from_a_file(mine, forget_components, tmp_path):
    flags = ["--condition", "mine.py:blur", "--condition", "mine.py:upside_down", "--images", 50]
    card = fuzzlens.open_scorecard(cli_json("scorecard", "--model", "lenet1", *flags, cwd=tmp_path)["run"])
    accuracy = card.cells.pivot(index="severity", columns="condition", values="accuracy")
    assert accuracy.my_blur[1] > 0.9 > 0.5 > accuracy.my_blur[5]
    assert accuracy.upside_down.nunique() == 1
    (failure, *_) = card.failures("upside_down", 1)
    assert np.array_equal(failure.changed[0].image, failure.clean.image[::-1])
    assert MutatorSettings.members["blur"].is_built_in()

    forget_components()
    repair = fuzzlens.repair(card, "mnist:train", steps=1, images=4, device="cpu")
    assert f'"{mine}:blur:severity=1..4"' in repair.code
    assert fuzzlens.diff("lenet1", "lenet5", "mnist:test", conditions=f"{mine}:grain", images=5).images == 5

    mine.write_text(mine.read_text().replace("TOP_BOTTOM", "LEFT_RIGHT"))
    with pytest.raises(SettingsError, match="lacks its code as the run had it"):
        card.failures("upside_down", 1)


def test_a_run_with_a_files_components_works_in_a_process_that_never_saw_them(mine, forget_components, tmp_path):
    own = {"mutators": [f"{mine}:grain:severity=1..4"], "guide": f"{mine}:inhibition:3", "strategy": f"{mine}:NearMiss"}
    expected = fuzz("lenet1", **(SMALL | own))
    paused = create_run(expected.settings)
    paused.mark(RunState.PAUSED)
    command = shlex.split(expected.settings.command())[1:]
    (tmp_path / "saved.toml").write_text(files.to_toml(expected.settings).replace(str(mine), "mine.py"))
    forget_components()

    stored = fuzzlens.open_run(expected.id)
    assert "under grain, from severity" in stored.weaknesses.sentence[0]
    assert "grain" not in MutatorSettings.members  # looking at a run runs none of its code
    assert stored.reproduce(1).identical
    for arguments in (["resume", paused.id], command, ["run", tmp_path / "saved.toml"]):
        assert_same_results(fuzzlens.open_run(cli_json(*arguments)["run"]), expected)


def test_a_script_that_defines_components_is_not_run_again_to_inspect_its_run(mine, capsys):
    mine.write_text(mine.read_text() + "print('running')")
    runpy.run_path(str(mine))
    run = fuzz("lenet1", strategy="near-miss", **SMALL)
    assert run.reproduce(1).identical
    assert capsys.readouterr().out == "running\n"


@pytest.mark.parametrize(
    ("spelling", "words"),
    [
        ("{mine}", "needs the name of a mutator after a colon. It has grain, upside_down"),
        ("{mine}:grian", "defines no mutator 'grian'"),
        ("{mine}:upside_down:severity=2", "Unknown upside_down setting 'severity'"),
        ("gone.py:grain", "Cannot read .*gone.py"),
    ],
)
def test_a_wrong_spelling_is_explained(mine, spelling, words):
    with pytest.raises(SettingsError, match=words):
        CampaignSettings.build({"mutators": spelling.format(mine=mine)})


def test_two_transforms_of_one_kind_need_two_names():
    mild = v2.ColorJitter(0.1)
    strong = v2.ColorJitter(0.9)
    with pytest.raises(SettingsError, match="Two conditions are called color_jitter"):
        ScorecardSettings.build({"conditions": [mild, strong]})
    conditions = [mild, fuzzlens.add_mutator(strong, "Harsh light")]
    assert ScorecardSettings.build({"conditions": conditions}).conditions == ("color_jitter", "harsh_light")


def test_a_classroom_runs_no_file(tmp_path, monkeypatch):
    file = tmp_path / "code.py"
    file.write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    monkeypatch.setenv("FUZZLENS_CLASSROOM", "1")
    for values in ({"mutators": f"{file}:f"}, {"guide": f"{file}:f"}, {"strategy": f"{file}:f"}, {"plugins": [file]}):
        with pytest.raises(FuzzLensError, match="Classroom mode"):
            CampaignSettings.build(values)
    assert not (tmp_path / "ran").exists()
