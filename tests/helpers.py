import io
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import typer
from PIL import Image

import fuzzlens
from fuzzlens.campaign import gate
from fuzzlens.campaign.search.inputs import CampaignInputs
from fuzzlens.campaign.search.loop import Campaign
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.cli import app
from fuzzlens.coverage import NeuronSpace, Tracker
from fuzzlens.models import Classifier, Network, Reading, load_network
from fuzzlens.models.pixels import to_device, to_unit
from fuzzlens.mutators import Target, build_mutator
from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.strategies import Outcome
from fuzzlens.views.junit import failure_text
from tests import forks

CPU = torch.device("cpu")
FIXTURES = Path(__file__).parent / "fixtures"
REFERENCE = f"{FIXTURES / 'reference_lenet.py'}:trained"
COMMAND = [sys.executable, "-m", "fuzzlens"]


def classifier(model, images, layers="weighted"):
    network = load_network(model) if isinstance(model, str) else Network.copy_of("toy", model)
    return Classifier(network, images, CPU, layers)


def pixels(images):
    return to_unit(to_device(images, CPU))


def noise_images(count=8, shape=(8, 8, 1), seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, *shape), dtype=np.uint8)


def encoded(image, kind="PNG", **options):
    buffer = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image.squeeze())).save(buffer, kind, **options)
    return buffer.getvalue()


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(encoded(content) if isinstance(content, np.ndarray) else content)
    return str(folder)


def digit_folders(folder, mnist, count=60, name=str):
    return write_files(folder, {f"{name(mnist.labels[n])}/{n:03}.png": mnist.images[n] for n in range(count)})


def mutate(spelling, x, model=None, labels=None, seed=0):
    mutator = build_mutator(MutatorSettings.parse(spelling))
    rows = mutator.draw(len(x), np.random.default_rng(seed))
    return mutator(x, rows, Target.of(model, labels) if model else Target(labels, None))


def campaign(**values):
    return Campaign(
        CampaignInputs.build(CampaignSettings.build({"device": "cpu", "seeds": 100, "referee": "none", **values}))
    )


def finish(search):
    while not search.step():
        pass
    return search.progress


def track(spellings, layers, profile=None, sample=None):
    return Tracker(
        [CriterionSettings.parse(spelling) for spelling in spellings], NeuronSpace(layers, profile, CPU, sample)
    )


def feed(tracker, neurons, counted=None, parents=None, logits=None):
    """The gains, a list per criterion. The neurons stand in for the logits too, unless those are given."""
    neurons, parents, logits = (
        None if rows is None else torch.as_tensor(rows, dtype=torch.float32) for rows in (neurons, parents, logits)
    )
    counted = torch.ones(len(neurons), dtype=torch.bool) if counted is None else torch.as_tensor(counted)
    return tracker.update(Reading(neurons if logits is None else logits, neurons, parents), counted).tolist()


def all_passed(gain):
    """An outcome in which the model was right about every image, with these gains in coverage."""
    count = len(gain)
    return Outcome(
        valid=np.ones(count, bool),
        counted=np.ones(count, bool),
        failed=np.zeros(count, bool),
        prediction=np.zeros(count, np.int64),
        margin=np.ones(count),
        non_finite=np.zeros(count, bool),
        gain=gain,
        logits=np.zeros((count, 10), np.float32),
        answers=np.empty((count, 0)),
        place=np.zeros((count, 2)),
    )


def fuzz(model="lenet5", images="mnist:test", labels=None, **values):
    return fuzzlens.fuzz(model, images, labels, **{"device": "cpu", "seeds": 200, **values})


def command_line():
    """The `fuzzlens` command, with every command under it loaded."""
    group = typer.main.get_group(app)
    group.load()
    return group


def cli(*arguments, cwd="."):
    with tempfile.TemporaryDirectory() as scratch:
        outputs = [Path(scratch, name) for name in ("out", "err")]
        process = forks.fork(forks.command, list(map(str, arguments)), Path(cwd).absolute(), outputs)
        process.join(600)
        process.kill()
        return subprocess.CompletedProcess(arguments, process.exitcode, *(path.read_text() for path in outputs))


def cli_json(*arguments, **options):
    result = cli(*arguments, "--json", **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def assert_same_results(one, other):
    assert len(one.findings) > 0
    assert one.findings.equals(other.findings)
    assert np.array_equal(one.images, other.images)
    clocks = ["seconds", "last_gain_seconds"]
    assert one.curves.drop(columns=clocks).equals(other.curves.drop(columns=clocks))
    assert one.mutators.equals(other.mutators)
    assert one.seeds.equals(other.seeds)


def gate_failure(store, max_findings):
    return failure_text(gate.checks(store, max_findings))
