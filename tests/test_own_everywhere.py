"""A user's folder, with labels that need a mapping, in the work that comes after a campaign."""

import shutil

import pytest

from fuzzlens.campaign.search.inputs import CampaignInputs
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.generators.settings import GeneratorSettings
from fuzzlens.repair.settings import RepairSettings
from fuzzlens.runs import worker
from fuzzlens.runs.catalogue import create_run
from fuzzlens.study.cell import identity, run_cell
from fuzzlens.study.payload import pack
from tests.helpers import digit_folders, fuzz


@pytest.fixture
def own(tmp_path, mnist):
    names = {7: "seven", 1: "junk"}
    folder = digit_folders(tmp_path / "d", mnist, 60, lambda label: names.get(label, str(label)))
    return {"model": "lenet1", "data": folder, "mapping": ["seven=7", "junk=skip"], "device": "cpu"}


def test_a_cluster_worker_needs_none_of_its_files(own):
    settings = CampaignSettings.build({**own, "profile_data": own["data"], "budget": {"passes": 600}})
    expected = identity(CampaignInputs.build(settings))
    payload = pack(settings)
    here = run_cell(0, settings, expected, None, "here")
    shutil.rmtree(own["data"])
    there = run_cell(0, settings.model_copy(update={"mapping": ()}), expected, payload, "there")
    assert there.found == here.found
    assert there.coverage == here.coverage


def test_it_repairs_a_model(own):
    folder = own["data"]
    run = fuzz("lenet1", folder, mapping=own["mapping"], profile_data=folder, inputs=1000)
    repair = create_run(RepairSettings(runs=(run.id,), data=folder, epochs=1, fresh_inputs=50, device="cpu"))
    worker.work(repair)
    assert repair.meta("report")["accuracy"]["clean"]["original"] > 0.9


def test_it_trains_a_generator(own):
    generator = create_run(GeneratorSettings.build({**own, "learn_steps": 1, "steer_steps": 1, "referee": "none"}))
    worker.work(generator)
    assert sorted(set(generator.frame(1)["labels"])) == [0, 2, 3, 4, 5, 6, 7, 9]
