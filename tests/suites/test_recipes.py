"""The recipes in the manual run as they are printed: they pass a sound model and fail a broken one."""

import os
import re
import runpy
import shlex
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
import torch
import yaml

from benchmarks import ROOT
from fuzzlens.pictures import to_png
from fuzzlens.suites.file import read_suite
from tests.diffs.helpers import lenet1
from tests.helpers import digit_folders
from tests.runs.helpers import exit_code, forked, invoke
from tests.suites.helpers import rewritten


def recipe(page, language):
    (text,) = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)
    return text


@pytest.fixture
def project(tmp_path, monkeypatch, mnist, suite_file):
    """A user's repository, whose candidate is as good as its released model. It is the working folder."""
    folder = tmp_path / "project"
    digit_folders(folder / "val", mnist, count=200)
    monkeypatch.chdir(folder)
    Path("net.py").write_text("from fuzzlens.models.architectures import lenet1 as build\n")
    torch.save(lenet1().state_dict(), "released.pt")
    torch.save(lenet1().half().state_dict(), "candidate.pt")
    suite = read_suite(suite_file)
    as_seeds = {case.picture: to_png(suite.pictures.of_seed(case)) for case in suite.manifest.cases}
    rewritten(suite_file, "findings.suite", files=as_seeds)  # so that every case is fixed
    return folder


def break_candidate(suite_file):
    """Gives the project a candidate that has lost half of its classes, and a suite that it fails."""
    weights = lenet1().state_dict()
    weights["fc1.bias"][5:] = -1000
    torch.save(weights, "candidate.pt")
    shutil.copy(suite_file, "findings.suite")


@pytest.mark.slow
def test_the_ci_job(project, suite_file):
    steps = yaml.safe_load(recipe("ci.md", "yaml"))["jobs"]["robustness"]["steps"]
    commands = [shlex.split(step["run"])[1:] for step in steps if step.get("run", "").startswith("fuzzlens")]
    assert [invoke(*command).exit_code for command in commands] == [0, 0, 0, 0]
    break_candidate(suite_file)
    assert [invoke(*command).exit_code for command in commands] == [3, 0, 3, 3]
    reports = [ElementTree.parse(path) for path in project.glob("reports/*.xml")]
    assert [report.find(".//failure") is not None for report in reports] == [True] * 3
    assert "The new model is worse." in (project / "reports" / "pictures.html").read_text()


def run_pytest(folder):
    arguments = ["-q", "-p", "no:cacheprovider", "--rootdir", folder, "--junitxml", folder / "pytest.xml", folder]
    os.chdir(folder)
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    pytest.main(list(map(str, arguments)))


def pytest_failures(folder):
    """The message of each test that fails when pytest is run in the folder, which has three."""
    with forked(run_pytest, folder) as process:
        assert exit_code(process) == 0
    report = ElementTree.parse(folder / "pytest.xml")
    assert len(report.findall(".//testcase")) == 3
    assert report.find(".//error") is None
    return [failure.get("message") for failure in report.iter("failure")]


@pytest.mark.slow
def test_the_pytest_file(project, suite_file):
    (project / "test_model.py").write_text(recipe("ci.md", "python"))
    assert pytest_failures(project) == []
    break_candidate(suite_file)
    worse, inaccurate, failing = pytest_failures(project)
    assert "Worse: On the clean images" in worse
    assert "below the floor" in inaccurate
    assert "more than the 20 allowed" in failing


@pytest.mark.parametrize(("page", "written"), [("diff.md", "diff.html"), ("suites.md", "answers.csv")])
def test_the_python_examples(page, written, project):
    Path("example.py").write_text(recipe(page, "python"))
    runpy.run_path("example.py")
    assert Path(written).stat().st_size > 0
