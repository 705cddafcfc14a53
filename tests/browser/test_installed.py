"""The wheel, unpacked far from the checkout, in a folder whose own files have unlucky names."""

import subprocess
import sys
import zipfile

from hatchling.builders.wheel import WheelBuilder
from playwright.sync_api import expect

from benchmarks import ROOT
from benchmarks.browser import dashboard, free_port
from tests.browser.helpers import visit

PYTHON = [sys.executable, "-P"]


def unpack_wheel(folder):
    wheel = next(WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"]))
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


def test_a_wheel_runs_from_another_folder(page, tmp_path, monkeypatch):
    site = unpack_wheel(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(site))
    assets = subprocess.check_output([*PYTHON, "-c", "from fuzzlens.paths import ASSETS; print(ASSETS)"], text=True)
    assert assets.startswith(str(site))

    project = tmp_path / "my project"
    project.mkdir()
    for name in ("random", "engine", "app", "pages"):
        (project / f"{name}.py").write_text("raise SystemExit('a file of the user was imported')")
    with dashboard(project, free_port(), [*PYTHON, "-m", "fuzzlens"]) as url:
        visit(page, url, "See where an image classifier breaks")
        page.get_by_text("Baselines and more presets").click()
        page.locator(".st-key-start-mnist-coverage button").click()
        expect(page.get_by_text("Measured the coverage of the seeds.")).to_be_visible()
        expect(page.locator(".fl-stats dd")).to_have_count(6)
        expect(page.locator(".criterion.total")).to_have_count(5)  # so the wheel has the network view's scripts
        expect(page.get_by_text("Deploy")).to_be_hidden()  # so the wheel's own config.toml was read


def test_assets_stay_under_their_limit():
    assert sum(path.stat().st_size for path in (ROOT / "assets").rglob("*") if path.is_file()) < 50e6
