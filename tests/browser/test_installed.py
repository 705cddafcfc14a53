"""The wheel, unpacked far from the checkout, in a folder whose own files have unlucky names."""

import subprocess
import sys
import zipfile

from hatchling.builders.wheel import WheelBuilder
from playwright.sync_api import expect

from benchmarks import ROOT
from benchmarks.browser import dashboard, free_port


def test_a_wheel_runs_from_another_folder(page, tmp_path, monkeypatch):
    site, folder = tmp_path / "site", tmp_path / "my project"
    with zipfile.ZipFile(next(WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"]))) as wheel:
        wheel.extractall(site)
    folder.mkdir()
    for name in ("random", "engine", "app", "pages"):
        (folder / f"{name}.py").write_text("raise SystemExit('a file of the user was imported')")
    monkeypatch.setenv("PYTHONPATH", str(site))
    python = [sys.executable, "-P"]
    where = subprocess.check_output([*python, "-c", "from fuzzlens.paths import ASSETS; print(ASSETS)"], text=True)
    assert where.startswith(str(site))
    with dashboard(folder, free_port(), [*python, "-m", "fuzzlens"]) as url:
        page.goto(url)
        page.get_by_text("Baselines and more presets").click()
        page.locator(".st-key-start-mnist-coverage button").click()
        expect(page.get_by_text("Measured the coverage of the seeds.")).to_be_visible()
        expect(page.locator(".fl-chart .bars .point")).to_have_count(5)
        expect(page.get_by_text("Deploy")).to_be_hidden()  # so the wheel's own config.toml was read


def test_assets_stay_under_their_limit():
    assert sum(path.stat().st_size for path in (ROOT / "assets").rglob("*") if path.is_file()) < 40e6
