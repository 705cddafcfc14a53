"""FuzzGAN's second experiment, on photographs at 64×64: `python -m benchmarks.scenes FOLDER WORK`.

FOLDER has `train` and `val`, each with a folder for each of four classes. WORK receives the model, the runs and a
sheet of findings. What is there already is used again, so the benchmark can be interrupted. Exits 1 on a missed target.
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch

import fuzzlens
from benchmarks import ROOT
from benchmarks.referees import judge
from benchmarks.scene_model import train_vgg11
from benchmarks.sheets import contact_sheet
from fuzzlens.data import ImageSet, load_data
from fuzzlens.gan.quality import inception_score
from fuzzlens.gan.scores import spread
from fuzzlens.models.backbone import Backbone
from fuzzlens.models.loading import ModelSpec
from fuzzlens.models.pixels import to_device
from fuzzlens.oracle.learnt import LearntReferee
from fuzzlens.records import RunState
from fuzzlens.repair.view import findings_table
from fuzzlens.runs import control
from fuzzlens.runs.catalogue import list_runs
from fuzzlens.runs.store import Store
from fuzzlens.settings.run import as_flags

CPU = torch.device("cpu")
IMAGES = 1400
FAILURES = 1000
JUDGED = 400
FRESH_INPUTS = 64
# Neither takes a part in training, refining or confirming.
NAMING_BACKBONE = "google/vit-base-patch16-224"
SCORING_MODEL = "timm:resnet50.a1_in1k"


def finished(name: str, *words: str | Path | int) -> Store:
    """The run of this name. It is started with a user's command, or resumed."""
    store = next((store for store in list_runs() if store.settings.name == name), None)
    if store and control.status(store).state == RunState.FINISHED:
        return store
    command = ("resume", store.id) if store else (*words, "--name", name)
    subprocess.run([sys.executable, "-m", "fuzzlens", *map(str, command)], check=True)
    return finished(name)


def named_share(images: np.ndarray, labels: np.ndarray, training: ImageSet) -> float:
    rows = np.sort(np.random.default_rng(0).permutation(len(training))[:JUDGED])
    backbone = Backbone(NAMING_BACKBONE, CPU, precision="auto")
    referee = LearntReferee.learn(backbone, training.subset(rows), len(training.names), 0.9, lambda share: None)
    print(f"The judge names {referee.calibration.accuracy:.1%} of real images")
    pictures = to_device(images, CPU)
    is_named, _ = judge(referee, pictures, labels, pictures)
    return float(is_named.mean())


def imagenet_score(images: np.ndarray) -> float:
    """The Inception Score over ImageNet's classes, as the paper has it. Over four, any clear picture would do."""
    model = ModelSpec(SCORING_MODEL).open(images, CPU)
    return inception_score(torch.cat([model.answer(batch) for batch in to_device(images, CPU).split(16)]))


def main(folder: Path, work: Path) -> int:
    os.environ["FUZZLENS_HOME"] = str(work / "home")
    weights = work / "vgg11.safetensors"
    if not weights.exists():
        train_vgg11(folder, weights)
    training = load_data(str(folder / "train"))
    classes = ",".join(training.names)
    model = ("--model", f"{ROOT}/benchmarks/scene_model.py:vgg11", "--weights", weights, "--classes", classes)
    generator = finished("generator", "generator", "train", *model, "--data", folder / "train")
    preset, changes = generator.settings.campaign_with(generator.id)  # the command that the training prints
    run = fuzzlens.open_run(finished("campaign", "run", preset, *as_flags(changes), "--inputs", IMAGES).id)

    findings = run.findings
    first = findings[:96]
    captions = [f"{row.label_name}\nas {row.prediction_name}\n{row.verdict}" for row in first.itertuples()]
    contact_sheet(list(run.images[first.index]), captions, columns=16, zoom=3).save(work / "findings.png")
    print(f"{len(findings):,} findings of {run.summary['failures']:,} failures, {run.summary['confirmed']:,} confirmed")
    print(f"spread by class: {spread(to_device(run.images, CPU), findings.label.to_numpy(), training)}")
    print(f"NC after {FAILURES:,} failures: {np.interp(FAILURES, run.curves.failures, run.curves['nc:0.6']):.1%}")
    real = training.images[np.random.default_rng(0).permutation(len(training))[:FAILURES]]
    options = {"weights": weights, "layers": "fuzzgan", "criteria": "nc:0.6"}
    of_real = fuzzlens.measure(model[1], real, **options)  # type: ignore[arg-type]
    print(f"NC of as many real images: {of_real.coverage['nc:0.6']:.1%} of {of_real.neurons:,} neurons")

    errors = run.summary["failures"] / run.summary["inputs"]
    scores = [imagenet_score(images[:FAILURES]) for images in (run.images, real)]
    confirmed = findings.query("verdict == 'confirmed'")[:JUDGED]
    named = named_share(run.images[confirmed.index], confirmed.label.to_numpy(), training)
    results = {
        f"errors {errors:.1%}": errors >= 0.75,
        f"Inception Score {scores[0]:.2f} against {scores[1]:.2f}": scores[0] >= 0.8 * scores[1],
        f"confirmed findings named {named:.1%}": named >= 0.85,
    }
    for text, met in results.items():
        print(f"{text}: {'met' if met else 'MISSED'}", flush=True)

    repair = finished("repair", "repair", run.id, "--fresh-inputs", FRESH_INPUTS)
    for row in findings_table(repair.meta("report"), FRESH_INPUTS).rows:
        print(*row, sep=" | ")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main(*(Path(argument).resolve() for argument in sys.argv[1:])))
