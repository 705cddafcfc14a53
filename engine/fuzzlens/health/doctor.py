"""Whether this machine runs the engine correctly, as a report that can be pasted into a bug report."""

import os
import platform
import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version

import numpy as np
import torch

from fuzzlens.errors import describe
from fuzzlens.health.device_checks import CHECKS, DeviceCheck, ModelsOnDevice
from fuzzlens.models.devices import fallback_notes, pick_device
from fuzzlens.progress import ProgressCallback, silent

_PACKAGES = ("fuzzlens", "torch", "torchvision", "numpy", "streamlit", "timm", "transformers", "onnxruntime")


@dataclass(frozen=True)
class StepResult:
    """What became of one check. The device's figures are None if the CPU is the only one, or the check raised.

    Attributes:
        difference: between the two results, as `DeviceCheck.difference` gives it.
        problem: what went wrong, or "".
    """

    check: str
    cpu_seconds: float | None = None
    device_seconds: float | None = None
    difference: float | None = None
    problem: str = ""


@dataclass(frozen=True)
class Diagnosis:
    """The machine in words, by topic, and the outcome of each check on `device`."""

    machine: dict[str, str]
    device: str
    outcomes: list[StepResult]
    warnings: list[str]

    @property
    def problems(self) -> list[str]:
        return [f"{outcome.check}: {outcome.problem}" for outcome in self.outcomes if outcome.problem]


def diagnose(
    device_name: str = "auto", checks: Sequence[DeviceCheck] = CHECKS, on_progress: ProgressCallback = silent
) -> Diagnosis:
    device = pick_device(device_name)
    cpu = ModelsOnDevice("cpu")
    other = None if device.type == "cpu" else ModelsOnDevice(device.type)
    outcomes = []
    for done, check in enumerate(checks):
        on_progress("Checking", done / len(checks))
        outcomes.append(run_check(check, cpu, other))
    return Diagnosis(_describe_machine(device), device.type, outcomes, fallback_notes())


def run_check(check: DeviceCheck, cpu: ModelsOnDevice, other: ModelsOnDevice | None) -> StepResult:
    """Run a check on the CPU and on the other device, if there is one, and compare the two."""
    models = cpu
    try:
        reference, cpu_seconds = _timed(check, cpu)
        if other is None:
            return StepResult(check.name, cpu_seconds, problem="" if np.isfinite(reference).all() else "NaN on cpu")
        models = other
        result, device_seconds = _timed(check, other)
    except Exception as error:  # whatever it is, the report is the place for it, and the other checks should still run
        return StepResult(check.name, problem=f"failed on {models.device} ({describe(error)})")
    difference = check.difference(result, reference)
    problem = ""
    if difference > check.tolerance:
        problem = f"{other.device} differs from cpu by {difference:.2g}, over the limit of {check.tolerance:g}"
    return StepResult(check.name, cpu_seconds, device_seconds, difference, problem)


def _timed(check: DeviceCheck, models: ModelsOnDevice) -> tuple[np.ndarray, float]:
    """The result and the time of a second run. The first loads files, and on a GPU compiles kernels."""
    check.run(models)
    start = time.perf_counter()
    result = check.run(models)
    return result, time.perf_counter() - start


def _describe_machine(device: torch.device) -> dict[str, str]:
    processor = f"{platform.machine()}, {os.cpu_count()} cores, {torch.get_num_threads()} threads"
    return {
        "System": f"{platform.platform()}, Python {platform.python_version()}",
        "Packages": ", ".join(f"{package} {_version_of(package)}" for package in _PACKAGES),
        "CPU": f"{processor}, {torch.backends.cpu.get_cpu_capability()}",
        "GPU": _describe_gpu(device),
    }


def _version_of(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "not installed"


def _describe_gpu(device: torch.device) -> str:
    if device.type == "mps":
        return "Apple's, through MPS"
    if device.type == "cuda":
        gpu = torch.cuda.get_device_properties(device)
        memory = f"{gpu.total_memory / 2**30:.0f} GiB"
        return f"{gpu.name}, {memory}, compute capability {gpu.major}.{gpu.minor}, CUDA {torch.version.cuda}"
    if torch.version.cuda is None:
        return "none in use; this build of PyTorch has no CUDA"
    return f"none in use; this build of PyTorch is for CUDA {torch.version.cuda}"
