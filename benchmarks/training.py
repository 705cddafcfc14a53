"""A user's own generator, from nothing and under the paper's objective: `python -m benchmarks.training`."""

from typing import Any

from benchmarks import scratch_home
from fuzzlens.generators.settings import GeneratorSettings
from fuzzlens.generators.store import GeneratorStore
from fuzzlens.runs import worker
from fuzzlens.runs.catalogue import create_run


def train(**values: Any) -> list[dict[str, Any]]:
    """The points at which the training measured its images."""
    store = create_run(GeneratorSettings.build(values))
    assert isinstance(store, GeneratorStore)
    worker.work(store)
    return [point for point in store.points() if "vitals" in point]


def is_usable(scores: dict[str, float]) -> bool:
    return scores["drawn_as_asked"] >= 0.9 and scores["spread"] >= 0.6


def show(name: str, point: dict[str, Any]) -> None:
    scores = ", ".join(f"{key} {value:.3f}" for key, value in point["vitals"].items() if value is not None)
    print(f"{name}: step {point['step']:,} after {point['seconds']:.0f} s; {scores}", flush=True)


if __name__ == "__main__":
    with scratch_home():
        points = train()
        show("first recognisable and varied", next(point for point in points if is_usable(point["vitals"])))
        show("the defaults", points[-1])
        show("the paper's objective", train(reuse="mnist-lenet1", objective={"kind": "paper", "error": 0.5})[-1])
