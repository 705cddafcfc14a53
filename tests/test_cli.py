import json
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

from fuzzlens.runs import list_runs
from tests.helpers import FIXTURES, cli, cli_json

MODEL = """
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


def test_run_list_and_export(tmp_path):
    run = cli_json("run", "mnist-deephunter", "--inputs", 2000, "--mutator", "translate", "--guide", "kmnc:50")
    assert (run["state"], run["inputs"], run["passes"]) == ("finished", 2000, 2000)
    assert 0 < run["confirmed"] <= run["findings"] <= run["failures"]
    assert list(run["coverage"]) == ["kmnc:50", "kmnc:1000", "nbc", "snac", "nc:0.75", "tknc:3"]
    assert cli_json("runs") == {"runs": [run]}
    assert cli_json("resume", run["run"][-5:]) == run
    assert [cli("resume", "latest", "--max-findings", run["confirmed"] - less).returncode for less in (0, 1)] == [0, 3]
    assert cli("export", "latest", tmp_path / "out.npz", "--verdict", "confirmed").returncode == 0
    assert len(np.load(tmp_path / "out.npz")["images"]) == run["confirmed"]


def test_too_many_findings_fail_a_users_ci():
    result = cli("run", "--inputs", 1000, "--seeds", 100, "--referee", "none", "--max-findings", 0, "--json")
    assert (result.returncode, json.loads(result.stdout)["findings"] > 0) == (3, True)
    assert "more than the 0 allowed" in result.stderr


def test_coverage_of_a_model_file_with_its_weights(tmp_path, mnist):
    np.savez(tmp_path / "data.npz", images=mnist.images[:100], labels=mnist.labels[:100])
    model = ["--model", f"{FIXTURES}/reference_lenet.py:LeNet", "--weights", FIXTURES / "reference_lenet.safetensors"]
    data = ["--data", "data.npz", "--profile-data", "data.npz"]
    result = cli_json("coverage", *model, *data, "--criterion", "nbc", "--criterion", "kmnc:1", cwd=tmp_path)
    assert (result["neurons"], result["coverage"]) == (236, {"nbc": 0, "kmnc:1": 1})
    assert result["accuracy"] > 0.95


def test_a_users_model_may_print_and_its_crash_exits_1(tmp_path):
    (tmp_path / "net.py").write_text(MODEL)
    (tmp_path / "helper.py").write_text("PIXELS = 784")
    arguments = ["run", "--model", "net.py:Net", "--guide", "nc", "--criterion", "none", "--name", "[red]x[/oops]"]
    assert cli_json(*arguments, "--inputs", 10, cwd=tmp_path)["state"] == "finished"
    crashed = cli(*arguments, "--inputs", 77, cwd=tmp_path)
    assert (crashed.returncode, "unlucky batch" in crashed.stderr, "Traceback" in crashed.stderr) == (1, True, False)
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
        (["stop", "nothing"], "There is no run"),
        (["export", "nothing", "out.npz"], "There is no run"),
        (["check"], "nothing to check"),
    ],
)
def test_bad_input_exits_2_with_one_line(arguments, words):
    result = cli(*arguments)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert words in result.stderr
    assert list_runs() == []


def test_help_lists_every_name():
    text = cli("run", "--help").stdout
    assert all(
        name in text for name in ("mnist-random", "mdiim:eps=", "tknp:k=1", "alpha-beta", "deephunter:selection")
    )


def test_reading_runs_needs_no_torch():
    pages = ", pages.campaign.form, pages.components.inspector" if find_spec("streamlit") else ""
    code = f"import sys, fuzzlens.cli, fuzzlens.api, fuzzlens.data{pages}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=FIXTURES.parents[1]).returncode == 0
