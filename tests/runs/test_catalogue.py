"""Listing runs and finding them by name."""

import json

import pytest

import fuzzlens
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.errors import RunError
from fuzzlens.runs import database
from fuzzlens.runs.catalogue import create_run
from tests.helpers import cli
from tests.runs.helpers import connect


def test_damaged_and_newer_runs_are_named_and_the_rest_still_listed():
    damaged, newer, healthy = (create_run(CampaignSettings()) for _ in range(3))
    (damaged.folder / database.FILE).write_bytes(b"SQLite format 3\0 and then nothing")
    with connect(newer) as db:
        db.execute("PRAGMA user_version = 99")
    result = cli("runs", "--json")
    assert [row["run"] for row in json.loads(result.stdout)["runs"]] == [healthy.id]
    assert f"Cannot read run {damaged.id}" in result.stderr
    assert f"Run {newer.id} has format 99" in result.stderr


@pytest.mark.parametrize("name", ["", "..", "../runs", "*", "nothing"])
def test_only_a_real_id_opens_a_run(name):
    create_run(CampaignSettings())
    with pytest.raises(RunError, match="There is no run"):
        fuzzlens.open_run(name)


def test_a_run_opens_by_its_name_unless_two_have_it():
    named = create_run(CampaignSettings(name="Monday"))
    create_run(CampaignSettings(name="Tuesday"))
    assert fuzzlens.open_run("Monday").id == named.id
    create_run(CampaignSettings(name="Monday"))
    with pytest.raises(RunError, match=f"2 runs are called 'Monday'.*{named.id}"):
        fuzzlens.open_run("Monday")
