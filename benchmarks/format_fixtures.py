"""Store one small thing of each kind, for later versions to open: `python -m benchmarks.format_fixtures NAME`.

Run it when a format's version rises, under a new NAME. An existing fixture is never replaced.
"""

import json
import sys
import zipfile
from pathlib import Path

import numpy as np

import fuzzlens
from benchmarks import ROOT, scratch_home
from fuzzlens import library, worker
from fuzzlens.data import load_data
from fuzzlens.pictures import to_png
from fuzzlens.runs import control, create_run, list_runs
from fuzzlens.settings import CampaignSettings, files
from fuzzlens.settings.generator import GeneratorSettings
from fuzzlens.settings.repair import RepairSettings
from fuzzlens.settings.study import StudySettings


def fill(home: Path) -> None:
    digits = load_data("mnist:test")
    with library.draft("data", "Tiny digits") as tiny:
        for number, label in enumerate(np.asarray(digits.labels)[:20]):
            tiny.upload(f"{label}/{number}.png", to_png(digits.images[number], 8))
        tiny.values["data"] = library.UPLOADS
    small = {"seeds": 30, "batch_size": 64, "device": "cpu"}
    run = fuzzlens.fuzz("lenet1", "mnist:test", inputs=1000, **small)  # type: ignore[arg-type]
    run.review(run.findings.id[0], False)
    paused = create_run(CampaignSettings.build({**small, "model": "lenet1", "budget": {"inputs": 5000}}))

    def pause_once_started() -> None:
        if paused.last_step() and control.status(paused).state.active:
            control.pause(paused)

    worker.work(paused, watch=pause_once_started)
    for settings in (
        GeneratorSettings(data=tiny.source, learn_steps=2, steer_steps=2, only_layers=("logits",)),
        RepairSettings(runs=(run.id,), data="mnist:test", epochs=1, fresh_inputs=64),
        StudySettings.build({**small, "strategies": "deephunter", "criteria": "nbc", "repeats": 1, "passes": 200}),
    ):
        worker.work(create_run(settings))
    (home / "settings.toml").write_text(files.to_toml(files.load("mnist-deephunter-attacks")), encoding="utf-8")
    expected = {"runs": {store.id: store.kind for store in list_runs()}, "summary": run.summary}
    (home / "expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    with scratch_home() as folder:
        fill(folder)
        with zipfile.ZipFile(ROOT / "tests/fixtures" / f"{sys.argv[1]}.zip", "x", zipfile.ZIP_DEFLATED) as archive:
            for path in sorted(folder.rglob("*")):
                if path.is_file() and path.suffix != ".lock":
                    archive.write(path, path.relative_to(folder))
