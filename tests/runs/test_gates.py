"""The four gates pass when nothing is wrong, and only then."""

import os
import shutil
from pathlib import Path
from types import SimpleNamespace
from unittest import mock
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import fuzzlens
from fuzzlens.data import labels, load_data
from fuzzlens.errors import ExitAttemptError, FuzzLensError, SettingsError
from fuzzlens.loading.scope import Scope
from fuzzlens.pictures import to_png
from fuzzlens.runs import control
from fuzzlens.runs.catalogue import list_runs
from fuzzlens.suites.file import read_suite
from tests.diffs.helpers import lenet1
from tests.helpers import cli, fuzz, noise_images, wait_for, write_files
from tests.runs.helpers import invoke
from tests.suites.helpers import rewritten, small_campaign

GATES = ("campaign", "scorecard", "diff", "replay")
PER_CLASS = 12
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"
MODEL = """
import os, sys, typer, torch
from fuzzlens.runs import control
from fuzzlens.runs.catalogue import list_runs
from tests.diffs.helpers import lenet1

lenet = lenet1()
calls = []

def at_work():
    return [store for store in list_runs()[:1] if control.status(store).state == "running"]

def predict(images):
    calls.append(1)
    logits = lenet(images.mean(dim=1, keepdim=True))
    {trouble}
    return logits
"""


@pytest.fixture(scope="module")
def sound(tmp_path_factory, mnist):
    """A folder with digits that LeNet-1 reads rightly, and a suite that it has fixed."""
    folder = tmp_path_factory.mktemp("sound")
    with torch.no_grad():
        answers = lenet1()(torch.tensor(mnist.images[:300]).permute(0, 3, 1, 2) / 255).argmax(1).numpy()
    for digit in range(10):
        rows = np.flatnonzero((mnist.labels[:300] == digit) & (answers == digit))[:PER_CLASS]
        write_files(folder / "digits", {f"{digit}/{row}.png": mnist.images[row] for row in rows})
    with mock.patch.dict(os.environ, FUZZLENS_HOME=str(tmp_path_factory.mktemp("home"))):
        small_campaign(classes=None).export(folder / "found.suite")
    suite = read_suite(folder / "found.suite")
    as_seeds = {case.picture: to_png(suite.pictures.of_seed(case)) for case in suite.manifest.cases}
    rewritten(folder / "found.suite", folder / "fixed.suite", files=as_seeds)
    return folder


@pytest.fixture
def project(sound, tmp_path, monkeypatch):
    shutil.copytree(sound, tmp_path / "project")
    monkeypatch.chdir(tmp_path / "project")
    write_model("pass")


def write_model(trouble):
    Path("net.py").write_text(MODEL.format(trouble=trouble))


def command(gate, data="digits", suite="fixed.suite"):
    model = "net.py:predict"
    mild = ("--strategy", "random", "--mutator", "contrast:0.95..1", "--inputs", 400)
    sweep = ("--data", data, "--condition", "low_light")
    words = {
        "campaign": ("run", "--model", model, "--data", data, *mild, "--referee", "none", "--max-findings", 1),
        "scorecard": ("scorecard", "--model", model, *sweep, "--min-accuracy", "clean=5%"),
        "diff": ("diff", "--model", "lenet1", "--new-model", model, *sweep, "--fail-if-worse"),
        "replay": (
            "replay",
            suite,
            "--model",
            model,
            "--max-failing",
            len(read_suite(Path("fixed.suite")).manifest.cases) - 1,
        ),
    }
    return (*words[gate], "--batch-size", 64, "--junit", "junit.xml")


def outcome(*arguments):
    """The exit code and the standard error, as the command's own process would give them."""
    try:
        result = invoke(*arguments)
    except FuzzLensError as error:
        return SimpleNamespace(exit_code=1 if isinstance(error, ExitAttemptError) else 2, stderr=str(error))
    return result


def junit_failures():
    return [failure.text for failure in ElementTree.parse("junit.xml").iter("failure")]


@pytest.mark.parametrize("gate", GATES)
def test_a_gate_passes_when_nothing_is_wrong_even_with_one_bad_file_and_some_litter(gate, project):
    write_files(
        Path("digits"), {"3/cut-short.png": b"\x89PNG", "3/Thumbs.db": b"", "LICENSE": b"MIT", ".git/HEAD": b""}
    )
    result = outcome(*command(gate))
    assert result.exit_code == 0, result.stderr
    assert junit_failures() == []


FAULTS = {
    "leaves": "if len(calls) > {after}: {leave}",
    "leaves at work": "if at_work() or len(calls) > 6 and not list_runs(): {leave}",
    "interrupted": "[control.{halt}(store) for store in at_work()]",
    "constant": "logits[:, {digit}] += 1000",
    **dict.fromkeys(("unreadable", "pointers", "empty folder", "no folder"), "pass"),
}
DETAILS = {
    "after": st.integers(0, 6),
    "leave": st.sampled_from(["sys.exit()", "sys.exit(0)", "raise typer.Exit(0)", "1 / 0", "raise KeyboardInterrupt"]),
    "halt": st.sampled_from(["pause", "stop"]),
    "digit": st.integers(0, 9),
    "files": st.integers(7, 10 * PER_CLASS),
}


def damage_images(kind, digit, count):
    files = sorted(Path("broken").glob("*/*.png"), key=lambda path: path.name)
    if kind == "unreadable":
        for file in files[:count]:
            file.write_bytes(b"")
    for file in Path("broken", str(digit)).glob("*.png") if kind in ("pointers", "empty folder") else ():
        file.write_bytes(LFS_POINTER) if kind == "pointers" else file.unlink()
    if kind == "no folder":
        shutil.rmtree(Path("broken", str(digit)))


def damage_suite(kind, digit):
    cases = read_suite(Path("fixed.suite")).manifest.cases
    label = cases[digit].label
    content = {"unreadable": b"", "pointers": LFS_POINTER}.get(kind)
    rewritten("fixed.suite", "broken.suite", files={case.picture: content for case in cases if case.label == label})


@pytest.mark.slow
@pytest.mark.parametrize("kind", FAULTS)
@pytest.mark.parametrize("gate", GATES)
@settings(max_examples=2, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(details=st.fixed_dictionaries(DETAILS))
def test_no_fault_lets_a_gate_pass(gate, kind, details, project, home):
    line, digit = FAULTS[kind].format(**details), details["digit"]
    if gate == "replay" and kind == "interrupted":  # it is no run, so only Ctrl-C can
        line = "if len(calls) > 6: raise KeyboardInterrupt"
    shutil.rmtree(home / "runs", ignore_errors=True)
    shutil.rmtree("broken", ignore_errors=True)
    shutil.copytree("digits", "broken")
    shutil.copy("fixed.suite", "broken.suite")
    write_model(line)
    if line == "pass":
        damage_suite(kind, digit) if gate == "replay" else damage_images(kind, digit, details["files"])
    Path("junit.xml").write_text("<testsuites><testsuite/></testsuites>")
    assert outcome(*command(gate, "broken", "broken.suite")).exit_code != 0
    assert junit_failures()


@pytest.mark.parametrize("gate", GATES)
def test_a_model_with_one_answer_fails_whatever_the_limit(gate, project):
    label = read_suite(Path("fixed.suite")).manifest.cases[0].label
    write_model(f"logits[:, {label}] += 1000")
    result = outcome(*command(gate))
    assert result.exit_code == 3
    assert "same answer for every" in " ".join(junit_failures())


@pytest.mark.parametrize("gate", GATES[:3])
def test_a_lost_class_is_named_and_can_be_left_out(gate, project):
    damage = {f"7/{file.name}": LFS_POINTER for file in Path("digits/7").iterdir()}
    write_files(Path("digits"), damage)
    result = outcome(*command(gate))
    assert result.exit_code == 3
    assert "12 of the 120 images could not be read" in result.stderr
    assert "1 went untested: '7'" in result.stderr
    assert outcome(*command(gate), "--map", "7=skip").exit_code == 0


@pytest.mark.parametrize("gate", GATES[:3])
def test_one_image_is_no_test(gate, project):
    shutil.copytree("digits/3", "one/3", ignore=lambda folder, names: names[1:])
    assert outcome(*command(gate, "one")).exit_code == 3


def test_a_model_of_many_classes_is_held_to_the_folders_that_the_data_has(tmp_path):
    images = noise_images(2)
    files = {f"{label}/{n}.png": images[n % 2] for label in range(40) for n in range(3)}
    write_files(tmp_path, files | {"5/0.png": b"", "5/1.png": b""})
    (tmp_path / "77").mkdir()
    scope = Scope.of(load_data(str(tmp_path)), labels.Classes(1000, ()), {"0": "skip"})
    assert list(scope.classes.values()) == [*range(1, 40), 77]
    assert (scope.read, scope.lost, scope.lost_classes) == (115, 2, [5])


def test_images_that_a_table_does_not_choose_are_not_lost_and_those_that_it_misses_are(tmp_path):
    rows = "".join(f"{n}.png,{n % 2}\n" for n in (0, 1, 2, 3, 4, 5, 99))
    write_files(tmp_path, {f"{n}.png": image for n, image in enumerate(noise_images(9))})
    (tmp_path / "labels.csv").write_text(f"file,label\n{rows}")
    scope = Scope.of(load_data(str(tmp_path)), labels.Classes(2, ()), {})
    assert (scope.read, scope.lost) == (6, 1)


def test_a_campaign_keeps_its_limit_and_its_junit_file_across_a_pause(project):
    write_model("[control.pause(store) for store in at_work() if os.path.exists('pause')]")
    for limit, mutator, code in ((1, "contrast:0.95..1", 0), (0, "rotate:angle=80", 3)):
        Path("pause").touch()
        words = [mutator if word == "contrast:0.95..1" else word for word in command("campaign")]
        paused = outcome(*words, "--max-findings", limit)
        assert paused.exit_code == 3
        assert "The run is paused" in junit_failures()[0]
        Path("pause").unlink()
        assert outcome("resume", "latest").exit_code == code
        assert ["more than the 0 allowed" in text for text in junit_failures()] == [True] * (code == 3)
        Path("junit.xml").unlink()
        assert outcome("resume", "latest").exit_code == code
        assert Path("junit.xml").exists()


@pytest.mark.slow
def test_python_and_the_dashboards_worker_write_the_junit_file_again(project, monkeypatch):
    monkeypatch.setenv(
        "PYTHONPATH", os.pathsep.join([str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")])
    )
    write_model("[control.pause(store) for store in at_work() if os.path.exists('pause')]")
    for resume in (
        lambda: fuzzlens.open_scorecard("latest").resume(),
        lambda: control.resume_in_background(list_runs()[0]),
    ):
        Path("pause").touch()
        assert outcome(*command("scorecard")).exit_code == 3
        Path("pause").unlink()
        resume()
        wait_for(lambda: junit_failures() == [], seconds=90)


@pytest.mark.slow
def test_an_assessment_writes_its_report_again(project):
    write_model("[control.pause(store) for store in at_work() if os.path.exists('pause')]")
    Path("pause").touch()
    outcome(
        "assess", "--model", "net.py:predict", "--data", "digits", "--images", 2, "--seconds", 1, "--report", "r.html"
    )
    assert "Paused" in Path("r.html").read_text()
    Path("pause").unlink()
    assessment = fuzzlens.open_assessment("latest")
    assert outcome("resume", assessment.id).exit_code == 0
    assert "All its parts are done" in Path("r.html").read_text()
    with pytest.raises(SettingsError, match="only a campaign has a limit"):
        invoke("resume", assessment.id, "--max-findings", 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trouble", "code", "text"),
    [
        ("sys.exit()", 1, "called sys.exit()"),
        ("if at_work(): sys.exit(0)", 1, "called sys.exit(0)"),
        ("logits = logits.roll(1, 1); sys.exit = print", 3, "below the floor"),
        ("if at_work(): os._exit(0)", 1, "called os._exit(0)"),
        ("logits = logits.roll(1, 1); __import__('atexit').register(os._exit, 0)", 3, "below the floor"),
    ],
)
def test_a_model_cannot_choose_the_exit_code(trouble, code, text, project):
    write_model(trouble)
    result = cli(*command("scorecard"))
    assert result.returncode == code
    assert text in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("severity", [0, 4])
def test_a_mutator_that_exits_is_an_error_in_python_too(severity, forget_components):
    def leaving(image, severity, limit=severity):
        if severity > limit:
            raise SystemExit
        return image * 0.9

    with pytest.raises(ExitAttemptError):
        fuzzlens.scorecard("lenet1", "mnist:test", conditions=[leaving], images=2)
    assert [control.status(store).state for store in list_runs()] == ["failed"] * (severity == 4)


@pytest.mark.parametrize(
    ("gate", "flags", "reason"),
    [
        ("campaign", ("--max-findings", 400), "at most 400 findings"),
        ("campaign", ("--mutator", "rotate:angle=0"), "no mutator changed any image"),
        ("scorecard", ("--min-accuracy", "0%"), "a floor of 0"),
        ("replay", ("--max-failing", 5000), "may fail within the 5,000 allowed"),
    ],
)
def test_a_gate_that_could_not_have_failed_fails(gate, flags, reason, project):
    words = list(command(gate))
    words[words.index(flags[0]) + 1] = flags[1]
    result = outcome(*words)
    assert result.exit_code == 3
    assert reason in result.stderr


def test_a_diff_that_is_too_small_to_see_a_lost_class_fails(project):
    for folder in Path("digits").iterdir():
        shutil.copytree(folder, Path("few", folder.name), ignore=lambda folder, names: names[5:])
    for trouble in ("logits[:, 7] = -1000", "pass"):
        write_model(trouble)
        result = outcome(*command("diff", "few"))
        assert result.exit_code == 3
        assert "had lost a whole class" in result.stderr


def test_a_diff_needs_a_new_model():
    with pytest.raises(SettingsError, match="No new model"):
        invoke("diff", "--model", "lenet1", "--fail-if-worse")
    with pytest.raises(SettingsError, match="No new model"):
        fuzzlens.diff(lenet1(), None, "mnist:test")
    assert not list_runs()


def test_an_attack_that_is_only_blurred_does_not_count_as_fixed():
    attacked = fuzz("lenet1", mutators="pgd", strategy="random", inputs=200, referee="none")
    down_and_up = [torch.nn.Upsample(size, mode="bilinear") for size in (20, 28)]
    resizing = torch.nn.Sequential(*down_and_up, lenet1())
    smoothing = torch.nn.Sequential(torch.nn.AvgPool2d(3, stride=1, padding=1), lenet1())
    for model in (resizing, lambda images: resizing(images.mean(dim=1, keepdim=True)), smoothing):
        replay = fuzzlens.replay(attacked, model)
        assert (replay.answers.answer == replay.answers.label).sum() > 5
        assert (replay.fixed, replay.failing) == (0, replay.cases)
        assert "which count as failing" in " ".join(replay.sentences)
    other = fuzzlens.replay(attacked, "lenet5")
    assert other.fixed == (other.answers.answer == other.answers.label).sum() > 5


def test_a_suite_of_one_class_can_be_passed_by_a_model_that_looks(project):
    def keep_first_label(manifest):
        manifest["cases"] = [case for case in manifest["cases"] if case["label"] == manifest["cases"][0]["label"]]

    rewritten("fixed.suite", "one.suite", keep_first_label)
    fuzzlens.replay("one.suite", "lenet1").assert_fixed()
