"""The manual's examples run, its commands parse, its links and names lead somewhere, and it stays short.

A program that follows a released manual must keep working, so what an example stops showing moves to `ONCE_SHOWN`.
`docs/example.ipynb` runs in `test_notebooks.py`.
"""

import inspect
import pkgutil
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
import torch
from markdown_it import MarkdownIt
from torch.utils.data import TensorDataset
from torchvision import transforms

import fuzzlens
from benchmarks import ROOT
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.runs.api import StoredRun
from tests.diffs.helpers import lenet1
from tests.helpers import FIXTURES, command_line, digit_folders, fuzz, pixels
from tests.referees.backbones import save_timm

MOST_WORDS = 20_000
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = [*MANUAL, ROOT / "CHANGELOG.md"]
COMMAND_LINE = command_line()

ONCE_SHOWN = ["fuzzlens.repair.remedy:Remedy"]
# These run too, but with a stand-in for what the tests cannot have.
NOT_AS_PRINTED = {
    "README.md#your-own-model": "A learnt referee downloads its backbone, so it gets a tiny one with random weights.",
    "studies.md#slurm-untried": "There is no SLURM cluster, so dask_jobqueue is a mock and the command is only parsed.",
}
# The most that an example may spend, by function and option.
BUDGETS = {
    "fuzz": {"seconds": 1, "inputs": 1000, "seeds": 100},
    "scorecard": {"images": 30},
    "diff": {"images": 200},
    "repair": {"steps": 2, "images": 4},
}
FLAGS_OF_OTHER_PROGRAMS = {"--memory-limit", "--resources"}  # Dask's
USERS_FILES = {"file.py", "shortcut.py"}


class Block(NamedTuple):
    name: str  # its page, and the heading above it
    code: str


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchor(heading):
    """The id that GitHub gives a heading."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def anchors(page):
    parts = tokens(page)
    return {anchor(parts[index + 1].content) for index, part in enumerate(parts) if part.type == "heading_open"}


def blocks(language):
    found = []
    for page in PAGES:
        parts = tokens(page)
        for index, part in enumerate(parts):
            if part.type == "heading_open":
                name = f"{page.name}#{anchor(parts[index + 1].content)}"
            elif part.type == "fence" and part.info == language:
                found.append(Block(name, part.content))
    return found


def spans(page, *kinds):
    return [span for part in tokens(page) for span in part.children or () if span.type in kinds]


def code_spans():
    return [span.content for page in MANUAL for span in spans(page, "code_inline")]


def targets(page):
    """Where the page's relative links and pictures lead: a file, and an anchor or nothing."""
    addresses = [span.attrs.get("href") or span.attrs["src"] for span in spans(page, "link_open", "image")]
    halves = [address.partition("#") for address in addresses if "://" not in address]
    return [((page.parent / file).resolve() if file else page, heading) for file, _, heading in halves]


def shell_commands():
    lines = [line for block in blocks("sh") for line in block.code.replace("\\\n", "").splitlines()]
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def parse(words):
    """The command that the words after `fuzzlens` choose. Raises as the command line would, and runs nothing."""
    command = COMMAND_LINE
    while words and words[0] in getattr(command, "commands", ()):
        command, words = command.commands[words[0]], words[1:]
    if hasattr(command, "commands") and words and not words[0].startswith("-"):
        raise LookupError(f"There is no command {words[0]!r}.")
    command.make_context("fuzzlens", list(words))
    return command


def flags_of(command):
    own = {spelling for parameter in command.params for spelling in parameter.opts}
    return own.union({"--help"}, *map(flags_of, getattr(command, "commands", {}).values()))


EXAMPLES = blocks("python")


@pytest.fixture
def project(tmp_path, monkeypatch, mnist):
    """The working folder, with the files that the examples name."""
    digit_folders(tmp_path / "val", mnist, count=200)
    monkeypatch.chdir(tmp_path)
    Path("net.py").write_text("from fuzzlens.models.architectures import lenet1 as build\n")
    for name in ("released.pt", "candidate.pt"):
        torch.save(lenet1().state_dict(), name)
    shutil.copy(FIXTURES / "version-1.suite", "findings.suite")
    return tmp_path


@pytest.fixture
def small_budgets(monkeypatch):
    def limited(function, limits):
        def call(*arguments, **options):
            spent = {key: min(options.get(key, most), most) for key, most in limits.items()}
            return function(*arguments, **{"device": "cpu", **options, **spent})

        return call

    for name, limits in BUDGETS.items():
        monkeypatch.setitem(vars(fuzzlens), name, limited(getattr(fuzzlens, name), limits))


def assumed_variables(name, mnist):
    """What the text around an example leaves to the reader."""
    images, labels = pixels(mnist.images[:300]), torch.tensor(mnist.labels[:300])
    return {
        "README.md#your-own-model": {"model": lenet1(), "dataset": TensorDataset(images, labels)},
        "repair.md#take-it-home": {
            "transforms": transforms,
            "normalise": transforms.Normalize([0.13], [0.31]),
            "model": lenet1(),
            "images": images[:8],
            "labels": labels[:8],
        },
        "mindarmour.md#for-mindarmours-users": {
            "net": lenet1(),
            "images": images[:4].numpy(),
            "labels": np.eye(10, dtype=np.float32)[labels[:4]],
            "train_images": images[100:].numpy(),
            "test_images": images[:100].numpy(),
        },
    }.get(name, {})


def run_example(block, mnist):
    """Runs it as a script, and then any tests that it defines. Returns its variables."""
    np.random.seed(0)
    script = Path("example.py").absolute()  # pydantic reads a field's description from its source file
    script.write_text(block.code, encoding="utf-8")
    variables = runpy.run_path(str(script), assumed_variables(block.name, mnist), run_name="__main__")
    for name, value in variables.items():
        if name.startswith("test_") and inspect.isfunction(value):
            value()
    return variables


def example(name):
    (block,) = [block for block in EXAMPLES if block.name == name]
    return block


@pytest.mark.slow
@pytest.mark.usefixtures("project", "small_budgets", "forget_components", "offline")
@pytest.mark.parametrize(
    "block", [block for block in EXAMPLES if block.name not in NOT_AS_PRINTED], ids=lambda block: block.name
)
def test_a_python_example_runs_to_its_end(block, mnist, project):
    if block.name == "ci.md#pytest":  # its gate needs more cases than it allows to fail
        fuzz("lenet5", seeds=45, inputs=90, mutators="pgd:eps=0.15", referee="none").export("findings.suite")
    variables = run_example(block, mnist)
    assert set(re.findall(r"^(\w+) = ", block.code, re.MULTILINE)) <= set(variables)
    assert all(run.state == "finished" for run in variables.values() if isinstance(run, StoredRun))
    for file in re.findall(r'\.export\("(.+?)"\)', block.code):
        assert (project / file).stat().st_size > 0


@pytest.mark.slow
@pytest.mark.usefixtures("small_budgets", "offline")
def test_the_readmes_example_learns_a_referee_and_finds_weaknesses(mnist, project, monkeypatch):
    sizes = {"embed_dim": 128, "depth": 1, "num_heads": 1, "mlp_ratio": 1}
    backbone = save_timm(project, "vit_small_patch14_dinov2", side=14, img_size=14, **sizes)
    monkeypatch.setitem(
        vars(fuzzlens), "fuzz", partial(fuzzlens.fuzz, referee_backbone=backbone, referee_confidence=0.6)
    )
    run = run_example(example("README.md#your-own-model"), mnist)["run"]
    assert run.summary["confirmed"] > 0
    assert len(run.weaknesses) > 0


@pytest.mark.usefixtures("project")
def test_the_slurm_example_gives_its_scheduler_to_a_study(mnist, monkeypatch):
    jobqueue = mock.MagicMock()
    jobqueue.SLURMCluster().__enter__().scheduler_address = "tcp://127.0.0.1:8786"
    monkeypatch.setitem(sys.modules, "dask_jobqueue", jobqueue)
    with mock.patch.object(subprocess, "run") as run:
        run_example(example("studies.md#slurm-untried"), mnist)
    program, *words = run.call_args.args[0]
    assert (program, parse(words).name) == ("fuzzlens", "study")
    assert words[-2:] == ["--scheduler", "tcp://127.0.0.1:8786"]


def test_no_block_is_in_a_language_that_goes_untested():
    """The one YAML block, a CI job, runs in `suites/test_recipes.py`. Plain text has the language `text`."""
    languages = {part.info for page in PAGES for part in tokens(page) if part.type in ("fence", "code_block")}
    assert languages <= {"python", "sh", "toml", "yaml", "text"}
    assert [block.name for block in blocks("yaml")] == ["ci.md#a-ci-job"]


@pytest.mark.parametrize("words", [words[1:] for words in shell_commands() if words[0] == "fuzzlens"], ids=" ".join)
def test_a_command_parses(words):
    assert parse(words).callback is not None


@pytest.mark.parametrize("words", [["scorcard"], ["run", "--no-such-flag"], ["export", "latest"]], ids=" ".join)
def test_a_wrong_command_would_be_noticed(words):
    with pytest.raises(Exception, match=r"no command|No such option|Missing"):
        parse(words)


def test_the_settings_file_is_valid():
    (block,) = blocks("toml")
    assert CampaignSettings.build(tomllib.loads(block.code)).budget.inputs == 50_000


def test_every_flag_in_the_text_exists():
    shown = {flag for span in code_spans() for flag in re.findall(r"(?<![\w-])--[a-z][a-z\d-]*", span)}
    assert shown - flags_of(COMMAND_LINE) == FLAGS_OF_OTHER_PROGRAMS


def test_every_python_name_in_the_text_exists():
    shown = {name for span in code_spans() for name in re.findall(r"(?<![\w/])fuzzlens(?:\.\w+)+", span)}
    assert "fuzzlens.FuzzLensError" in shown
    assert all(pkgutil.resolve_name(name) for name in [*shown, *ONCE_SHOWN])


def test_every_source_file_and_benchmark_that_is_named_exists():
    texts = [*code_spans(), *(block.code for block in blocks("sh"))]
    files = {text for text in texts if re.fullmatch(r"[\w/]+\.py|[a-z][\w/]*/|assets/[\w/.]+", text)} - USERS_FILES
    files |= {f"benchmarks/{name}.py" for text in texts for name in re.findall(r"-m benchmarks\.(\w+)", text)}
    folders = (
        ROOT,
        ROOT / "engine" / "fuzzlens",
        ROOT / "engine" / "fuzzlens" / "scorecards",
        ROOT / "pages" / "scorecards",
    )
    assert {file for file in files if not any((folder / file).exists() for folder in folders)} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    broken = [
        f"{file.name}#{heading}"
        for file, heading in targets(page)
        if not file.exists() or (heading and heading not in anchors(file))
    ]
    assert broken == []


def test_the_readme_links_every_page_and_some_page_shows_every_picture():
    assert set(PAGES[1:]) <= {file for file, _ in targets(ROOT / "README.md")}
    assert set((ROOT / "docs" / "images").iterdir()) <= {file for page in MANUAL for file, _ in targets(page)}


def test_the_manual_stays_short():
    assert sum(len(page.read_text(encoding="utf-8").split()) for page in MANUAL) <= MOST_WORDS
