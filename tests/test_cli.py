"""The command line, with its exit codes: 0 for success, 1 for a failed run, 2 for bad input and 3 for a failed gate.

Ctrl-C's 130 is tested with the other interruptions, in `runs/test_lifecycle.py`.
"""

import json
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

from fuzzlens.cli import OVERVIEW
from fuzzlens.runs.catalogue import list_runs
from tests.helpers import COMMAND, FIXTURES, cli, cli_json, command_line
from tests.runs.helpers import unpack_released_runs

CHATTY_MODEL = """
from torch import nn
import helper
print("chatter on import")

class Net(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Flatten(), nn.Linear(helper.PIXELS, 10))

    def forward(self, x):
        print("chatter in forward")
        if len(x) == 77:
            raise RuntimeError("unlucky batch")
        return super().forward(x)
"""

IMPORT_AND_LIST_RUNS = """
import importlib, sys
for name in {modules}:
    importlib.import_module(name)
importlib.import_module("fuzzlens.commands.stored").runs()
print("torch is loaded:", "torch" in sys.modules)
"""


@pytest.fixture
def digits(tmp_path, mnist):
    """The name of a file in `tmp_path` that holds a hundred digits."""
    np.savez(tmp_path / "digits.npz", images=mnist.images[:100], labels=mnist.labels[:100])
    return "digits.npz"


def test_run_list_and_export(tmp_path):
    flags = ["--seeds", 100, "--inputs", 1000, "--mutator", "translate", "--guide", "kmnc:50"]
    run = cli_json("run", "mnist-deephunter", *flags)
    assert run["state"] == "finished"
    assert run["inputs"] == 1000
    assert run["passes"] == 1000
    assert run["confirmed"] > 0
    assert run["findings"] >= run["confirmed"]
    assert run["failures"] >= run["findings"]
    assert list(run["coverage"]) == ["kmnc:50", "kmnc:1000", "nbc", "snac", "nc:0.75", "tknc:3"]
    assert cli_json("runs") == {"runs": [run], "warnings": []}
    assert cli_json("resume", run["run"][-5:]) == run
    assert cli("resume", "latest", "--max-findings", run["confirmed"]).returncode == 0
    assert cli("resume", "latest", "--max-findings", run["confirmed"] - 1).returncode == 3
    assert cli("export", "latest", tmp_path / "out.npz", "--verdict", "confirmed").returncode == 0
    assert len(np.load(tmp_path / "out.npz")["images"]) == run["confirmed"]


def test_too_many_findings_fail_a_users_ci(digits, tmp_path):
    small = ["--model", "lenet1", "--data", digits, "--profile-data", digits, "--inputs", 500]
    result = cli("run", *small, "--referee", "none", "--max-findings", 0, "--json", cwd=tmp_path)
    assert result.returncode == 3
    assert json.loads(result.stdout)["findings"] > 0
    assert "more than the 0 allowed" in result.stderr


def test_coverage_of_a_model_file_with_its_weights(digits, tmp_path):
    model = ["--model", f"{FIXTURES}/reference_lenet.py:LeNet", "--weights", FIXTURES / "reference_lenet.safetensors"]
    data = ["--data", digits, "--profile-data", digits]
    result = cli_json("coverage", *model, *data, "--criterion", "nbc", "--criterion", "kmnc:1", cwd=tmp_path)
    assert result["neurons"] == 236
    assert result["coverage"] == {"nbc": 0, "kmnc:1": 1}
    assert result["accuracy"] > 0.95


def test_a_users_model_may_print_and_its_crash_exits_1(tmp_path):
    (tmp_path / "net.py").write_text(CHATTY_MODEL)
    (tmp_path / "helper.py").write_text("PIXELS = 784")
    arguments = ["run", "--model", "net.py:Net", "--guide", "nc", "--criterion", "none", "--name", "[red]x[/oops]"]
    assert cli_json(*arguments, "--inputs", 10, cwd=tmp_path)["state"] == "finished"
    crashed = cli(*arguments, "--inputs", 77, cwd=tmp_path)
    assert crashed.returncode == 1
    assert "unlucky batch" in crashed.stderr
    assert "Traceback" not in crashed.stderr
    assert list_runs()[0].settings.model == f"{tmp_path / 'net.py'}:Net"
    assert "[red]x[/oops]" in cli("runs").stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "mnist-deephuntr"], "Did you mean 'mnist-deephunter'"),
        (["run", "missing.toml"], "does not exist"),
        (["run", "--mutator", "none"], "No mutator"),
        (["run", "--guide", "kmnc:0"], "k = '0'"),
        (["run", "--inputs", "many"], "must be a number"),
        (["run", "--model", "resnet"], "Unknown model 'resnet'"),
        (["run", "--normalise", "0.5"], "MEAN/STD"),
        (["coverage", "--model", "lenet1", "--data", "mnist:test", "--criterion", "nbcc"], "Did you mean 'nbc'"),
        (["stop", "nothing"], "There is no run"),
        (["pause", "nothing"], "There is no run"),
        (["resume", "nothing"], "There is no run"),
        (["export", "nothing", "out.npz"], "There is no run"),
        (["export", "latest", "out.npz", "--verdict", "real"], "Unknown verdict"),
        (["check"], "nothing to check"),
        (["study", "--repeats", "0"], "repeats"),
        (["repair", "nothing"], "There is no run"),
        (["generator", "train", "--learn-steps", "0"], "learn_steps"),
    ],
)
def test_bad_input_exits_2_with_one_line(arguments, words):
    result = cli(*arguments)
    assert result.returncode == 2
    assert result.stdout == ""
    assert result.stderr.count("\n") == 1
    assert words in result.stderr
    assert list_runs() == []


def test_a_flag_that_does_not_exist_exits_2():
    assert cli("run", "--no-such-flag").returncode == 2


def test_only_a_study_takes_a_scheduler(home):
    runs = unpack_released_runs(home)["runs"]
    paused = max(run_id for run_id, kind in runs.items() if kind == "campaign")
    result = cli("resume", paused, "--scheduler", "none")
    assert result.returncode == 2
    assert "only a study has a scheduler" in result.stderr


def test_help_lists_every_name():
    text = cli("run", "--help").stdout
    for name in ("mnist-random", "mdiim:eps=", "tknp:k=1", "alpha-beta", "deephunter:selection"):
        assert name in text


def test_the_overview_lists_every_command_on_one_line():
    listed = {name: summary for summaries in OVERVIEW.values() for name, summary in summaries.items()}
    assert listed.keys() == command_line().commands.keys()
    lines = [line.split(maxsplit=1) for line in cli("--help").stdout.splitlines()]
    assert [name for name, summary in listed.items() if [name, summary] not in lines] == []


def test_the_overview_imports_no_feature():
    command = [sys.executable, "-X", "importtime", "-m", "fuzzlens", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "typer" in imports
    assert [library for library in ("numpy", "pydantic") if library in imports] == []


def test_a_misspelt_command_gets_a_suggestion():
    refused = cli("scorcard")
    assert refused.returncode == 2
    assert "Did you mean 'scorecard'?" in refused.stderr


def test_the_package_runs_as_a_module():
    assert subprocess.check_output([*COMMAND, "--version"], text=True).startswith("fuzzlens ")


@pytest.mark.slow
def test_importing_starts_nothing_and_reading_runs_needs_no_torch(home):
    runs = unpack_released_runs(home)["runs"]
    modules = ["fuzzlens.__main__", "fuzzlens.worker", "fuzzlens.cli", "fuzzlens.features", "fuzzlens.data"]
    if find_spec("streamlit"):
        modules += ["pages.campaign.form", "pages.campaign.inspector.dialog"]
    # If importing did run the command, --version would make it exit at once, and not serve the dashboard.
    command = [sys.executable, "-c", IMPORT_AND_LIST_RUNS.format(modules=modules), "--version"]
    printed = subprocess.check_output(command, cwd=FIXTURES.parents[1], text=True)
    assert all(run_id in printed for run_id in runs)
    assert printed.endswith("torch is loaded: False\n")


@pytest.mark.parametrize("library", ["typer", "pydantic"])
def test_ctrl_c_while_the_command_loads_exits_130_in_silence(tmp_path, library):
    (tmp_path / f"{library}.py").write_text("raise KeyboardInterrupt")  # the working folder's modules come first
    result = subprocess.run([*COMMAND, "runs"], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 130
    assert result.stderr == ""
