"""Finished campaigns for the page tests. Each is run once in a process, and copied into the home of later tests."""

import shutil
import tempfile
from pathlib import Path

from fuzzlens.campaign.store import CampaignStore
from fuzzlens.paths import home
from fuzzlens.runs.catalogue import open_store
from tests.helpers import FIXTURES, fuzz

# Text that Markdown, HTML or Streamlit would each turn into something else.
AWKWARD_NAME = "<img src=x onerror=alert(1)> **b** -> :streamlit: www.example.com a@b.org"
RECIPES = {
    "refereed": {"inputs": 4000, "name": AWKWARD_NAME, "criteria": ["nbc", "tknp:1"]},
    "html_classes": {"inputs": 4000, "classes": [f"<i>{digit}</i>" for digit in range(10)]},
    "unrefereed": {"inputs": 1500, "referee": "none", "guide": "tknp", "criteria": []},
    "measurement": {"inputs": 0, "layers": "deepxplore"},
    "adaptive": {"inputs": 600, "strategy": "adaptive", "name": "<b>ours</b>"},
    "survey": {
        "model": "lenet1",
        "inputs": 1500,
        "batch_size": 150,
        "strategy": "survey:pairs=0.3",
        "classes": [f"<i>{digit}</i>" for digit in range(10)],
    },
    "random_lenet1": {"model": "lenet1", "inputs": 600, "strategy": "random"},
    "dlfuzz": {"passes": 1500, "strategy": "dlfuzz"},
}
_originals = tempfile.TemporaryDirectory()


def stored_campaign(recipe):
    """A campaign of one of `RECIPES` in this test's home, to read or to change."""
    original = Path(_originals.name, recipe)
    if not original.exists():
        run_id = fuzz(**RECIPES[recipe]).id
        shutil.copytree(home() / "runs" / run_id, original / run_id)
    (run_folder,) = original.iterdir()
    shutil.copytree(run_folder, home() / "runs" / run_folder.name, dirs_exist_ok=True)
    return open_store(run_folder.name, CampaignStore)


def unpack_released_runs():
    """Puts a run of every kind in this test's home, as the first release stored them."""
    shutil.unpack_archive(FIXTURES / "format-1.tar.xz", home(), filter="fully_trusted")  # a home links to its profiles
