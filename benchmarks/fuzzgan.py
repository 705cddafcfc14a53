"""The bundled generator beside the FuzzGAN paper's figures: `python -m benchmarks.fuzzgan`.

Exits 1 if a target is missed.
"""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.ndimage
import torch

import fuzzlens
from benchmarks import ROOT, scratch_home
from benchmarks.auditor import audit, label_kept
from benchmarks.sheets import contact_sheet
from fuzzlens.data import load_data
from fuzzlens.gan.quality import frechet_distance
from fuzzlens.gan.sampling import read
from fuzzlens.gan.scores import spread
from fuzzlens.generators.explorer import GeneratorExplorer
from fuzzlens.models.loading import ModelSpec
from fuzzlens.models.neurons import spans
from fuzzlens.models.outputs import lead
from fuzzlens.models.pixels import to_device
from fuzzlens.repair.settings import RepairSettings
from fuzzlens.repair.view import findings_table
from fuzzlens.runs import worker
from fuzzlens.runs.catalogue import create_run

REPEATS = 10
IMAGES = 2000
COMPARED = 500
CENTRE = 14  # the row and the column on which MNIST centres each digit's mass
CPU = torch.device("cpu")


def campaign(**changes: Any) -> fuzzlens.Run:
    return fuzzlens.fuzz("lenet1", "mnist:test", preset="mnist-fuzzgan", **changes)


@dataclass(frozen=True)
class FailureQuality:
    """The share of images that the model gets wrong, the share of those that keep their label, and their variety."""

    error_rate: float
    label_kept: float
    confirmed_label_kept: float
    centred: float  # the share within one pixel of the centre
    in_pieces: float  # the share with ink apart from the digit
    least_spread: float  # over the classes


def is_in_pieces(digit: np.ndarray) -> bool:
    """Whether its ink, of over a quarter of white, is in more than one piece. A touch at a corner joins."""
    _, pieces = scipy.ndimage.label(digit[..., 0] > 64, np.ones((3, 3)))
    return bool(pieces > 1)


def assess_failures(run: fuzzlens.Run) -> FailureQuality:
    """The quality of a run's images. No failure is left out."""
    findings = run.findings
    failure_count = run.summary["failures"]
    # Near-duplicates are not stored, so a copy of the finding stands in for each.
    copies = findings.repeats.to_numpy() + 1
    images = run.images.repeat(copies, 0)
    labels = findings.label.to_numpy().repeat(copies)
    order = np.random.default_rng(0).permutation(failure_count)
    spreads = spread(to_device(images[order], CPU), labels[order], load_data("mnist:train"))

    centres = np.array([scipy.ndimage.center_of_mass(image[..., 0]) for image in images])
    print(f"Fréchet distances: {frechet_distances(images[order])}")
    print(f"spread by class: {np.round(list(spreads.values()), 2)}")
    print(f"confirmed: {run.summary['confirmed'] / len(findings):.1%} of the findings")
    return FailureQuality(
        error_rate=failure_count / run.summary["inputs"],
        label_kept=float((audit(images) == labels).mean()),
        confirmed_label_kept=label_kept([run], "confirmed"),
        centred=float((np.linalg.norm(centres - CENTRE, axis=1) <= 1).mean()),
        in_pieces=float(np.mean([is_in_pieces(image) for image in images])),
        least_spread=min(spreads.get(label, 0) for label in range(10)),
    )


def write_sheet(run: fuzzlens.Run) -> None:
    first = run.findings[:120]
    captions = [f"{label} as {prediction}" for label, prediction in zip(first.label, first.prediction, strict=True)]
    sheet = contact_sheet(list(run.images[: len(first)]), captions, columns=20, zoom=2)
    sheet.save(ROOT / "docs/images/generated.webp", lossless=True)


def frechet_distances(failures: np.ndarray) -> dict[str, float]:
    """From training digits to these failures, to the test digits that LeNet-1 most nearly misreads, and to any."""
    test = load_data("mnist:test")
    model = ModelSpec("lenet1").open(test.images, CPU)
    referee = ModelSpec("mnist-referee", convention="weighted").open(test.images, CPU)
    *_, last_hidden, _logits = spans(referee.layers)

    def features(images: np.ndarray) -> torch.Tensor:
        return read(referee, to_device(images, CPU)).neurons[:, last_hidden]

    margins = lead(model.answer(to_device(test.images[:], CPU)), torch.tensor(test.labels).long()).numpy()
    rng = np.random.default_rng(0)
    samples = {
        "generated failures": failures[:COMPARED],
        "real digits with the smallest margins": test.images[margins.argsort()[:COMPARED]],
        "any real digits": test.images[rng.permutation(len(test))[:COMPARED]],
    }
    training = load_data("mnist:train")
    ordinary = features(training.images[rng.permutation(len(training))[:10_000]])
    return {name: frechet_distance(features(images), ordinary) for name, images in samples.items()}


def failures_to_full_coverage(aim: str) -> list[float]:
    """Each repeat's failures until every neuron is covered, one image at a time as in the paper's Algorithm 1."""
    runs = [
        campaign(
            strategy=f"fuzzgan:aim={aim}",
            batch_size=1,
            coverage=1,
            inputs=300,
            criteria=[],
            referee="none",
            random_seed=seed,
        )
        for seed in range(REPEATS)
    ]
    return [run.summary["failures"] if run.coverage["nc:0.6"] == 1 else np.inf for run in runs]


def real_coverage() -> list[float]:
    """The neuron coverage of each of several samples of 100 real images."""
    shuffled = np.random.default_rng(0).permutation(load_data("mnist:test").images[:])
    samples = np.split(shuffled[: 100 * REPEATS], REPEATS)
    return [
        fuzzlens.measure("lenet1", sample, layers="fuzzgan", criteria="nc:0.6").coverage["nc:0.6"] for sample in samples
    ]


def repair(run: fuzzlens.Run) -> dict[str, Any]:
    """The accuracies around a repair like the paper's: 1,000 findings to train on, 1,000 held out."""
    settings = RepairSettings(runs=(run.id,), method="findings", images=1000, fresh_inputs=1000)
    store = create_run(settings)
    worker.work(store)
    for row in findings_table(store.meta("report"), settings.fresh_inputs).rows:
        print(*row, sep=" | ")
    return store.meta("report")["accuracy"]


def main() -> int:
    for row in GeneratorExplorer("mnist-handwriting").assess().rows():
        print(*row, sep=" | ")
    run = campaign(inputs=IMAGES + COMPARED)  # a repair takes 2,000 confirmed findings
    write_sheet(run)
    quality = assess_failures(run)
    one_pass = assess_failures(campaign(strategy="fuzzgan:refine=0", inputs=IMAGES))
    print("with refinement:", quality)
    print("without:", one_pass)
    print(f"real digits in pieces: {np.mean([is_in_pieces(image) for image in load_data('mnist:test').images[:]]):.1%}")
    other_model = fuzzlens.fuzz("lenet5", "mnist:test", preset="mnist-fuzzgan", inputs=IMAGES // 2)
    print("the first stage against LeNet-5:", assess_failures(other_model))
    aimed = failures_to_full_coverage("uncovered")
    real = real_coverage()
    print(f"failures to 100% NC: {sorted(aimed)}")
    print(f"NC of 100 real images: {np.mean(real):.1%} ({min(real):.1%}–{max(real):.1%})")
    accuracy = repair(run)
    mixed = 100 * (accuracy["mixed"]["repaired"] - accuracy["mixed"]["original"])
    clean = 100 * (accuracy["clean"]["repaired"] - accuracy["clean"]["original"])
    results = {
        f"within 1 px of the centre {quality.centred:.1%}": quality.centred >= 0.9,
        f"errors {quality.error_rate:.1%}": quality.error_rate >= 0.7,
        f"label kept {quality.label_kept:.1%}": quality.label_kept >= 0.9,
        f"label kept by confirmed findings {quality.confirmed_label_kept:.1%}": quality.confirmed_label_kept >= 0.97,
        f"least spread {quality.least_spread:.2f}": quality.least_spread >= 0.7,
        f"errors in one pass {one_pass.error_rate:.1%}": one_pass.error_rate >= 0.54,
        f"label kept in one pass {one_pass.label_kept:.1%}": one_pass.label_kept >= 0.9,
        f"in pieces in one pass {one_pass.in_pieces:.1%}": one_pass.in_pieces <= 0.02,
        f"100% NC within {max(aimed)} failures": max(aimed) <= 100,
        f"mixed set {mixed:+.1f} points": mixed >= 28,
        f"clean accuracy {clean:+.2f} points": clean >= -0.2,
    }
    for text, met in results.items():
        print(f"{text}: {'met' if met else 'MISSED'}")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    with scratch_home():
        sys.exit(main())
