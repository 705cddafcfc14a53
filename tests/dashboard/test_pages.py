import tomllib

import numpy as np
import pytest

from benchmarks import ROOT
from fuzzlens.pictures import amplified_difference
from fuzzlens.presentation.command import to_command
from fuzzlens.runs import control, create_run, list_runs, open_store
from fuzzlens.runs.catalogue import delete_run
from fuzzlens.settings import CampaignSettings, files
from fuzzlens.settings.strategies import StrategySettings
from pages.components import charts
from tests.dashboard.helpers import button, offered_controls, open_page, said
from tests.helpers import fuzz

FILLED = ("mnist-adaptive", "mnist-coverage", "mnist-deephunter-attacks", "cifar10-deepxplore", "cifar10-fuzzgan")
FILLED += ("imagenet-dlfuzz", "imagenet-attack")
UNUSUAL = {
    "name": "x",
    "classes": "a,b",
    "size": "20x30",
    "normalise": "half",
    "only_layers": ["fc*"],
    "mapping": ["a b=1"],
    "layers": "deepxplore",
    "referee": "none",
    "strategy": "deephunter:deeptest:keep=0.0125",
    "constraint": "linf:8/255",
    "mutators": ["rotate:angle=-200..0.123456789", "pgd:eps=8/255:steps=2,50", "blur:radius=9"],
    "guide": "kmnc:10",
    "criteria": ["kmnc:10", "kmnc:20:sigma=0.5", "tknp:2"],
    "budget": {"seconds": 2.5, "coverage": 0.9},
    "batch_size": 7,
}


@pytest.mark.parametrize("base", [*map(files.load, FILLED), CampaignSettings.build(UNUSUAL)])
def test_the_form_gives_back_exactly_what_it_was_filled_with(base, started, monkeypatch):
    monkeypatch.setattr("pages.components.runs.start_checked", started.append)
    app = open_page("campaign", {"base": base})
    assert app.code[0].value == to_command(base)
    button(app, "Start campaign").click().run()
    assert started == [base]


def test_clicks_reach_the_settings(started):
    app = open_page("campaign")
    app.radio(key="form0.strategy").set_value("random")
    app.toggle(key="form0.use.fgsm").set_value(True)
    app.selectbox(key="form0.rotate.angle.mode").set_value("list")
    app.number_input(key="form0.budget.inputs").set_value(None)
    app.number_input(key="form0.budget.passes").set_value(50).run()
    app.text_input(key="form0.rotate.angle.list").set_value("5, 10").run()
    button(app, "Start campaign").click().run()
    button(app, "Coverage only").click().run()
    search, measurement = started
    assert (search.title, search.plain()["budget"]) == ("Random", {"passes": 50})
    assert [mutator.spelling for mutator in search.mutators[-2:]] == ["rotate:angle=5,10", "fgsm"]
    assert measurement.budget.coverage_only


@pytest.mark.parametrize("name", StrategySettings.members)
def test_picking_a_strategy_brings_its_own_defaults(name, started):
    app = open_page("campaign")
    app.selectbox(key="form0.model").set_value("lenet1")
    app.radio(key="form0.strategy").set_value(name).run()
    button(app, "Start campaign").click().run()
    plain = CampaignSettings.build({"model": "lenet1", "strategy": name})
    fields = ("strategy", "constraint", "counted", "layers", "batch_size")
    assert [getattr(started[0], field) for field in fields] == [getattr(plain, field) for field in fields]


def test_an_impossible_form_says_why_and_cannot_start():
    app = open_page("campaign")
    for toggle in app.toggle:
        toggle.set_value(False)
    assert "No mutator" in said(app.run().error)
    assert button(app, "Start campaign").disabled


def test_a_missing_model_is_reported_as_text_and_leaves_no_run():
    app = open_page("campaign")
    app.selectbox(key="form0.model").set_value("A name or a path…").run()
    app.text_input(key="form0.model.path").set_value("![x](y)*a*.py:build").run()
    button(app, "Start campaign").click().run()
    assert r"\!\[x\]\(y\)\*a\*\.py does not exist" in app.error[0].value
    assert list_runs() == []


@pytest.mark.parametrize("name", ["live", "gallery"])
def test_with_no_runs_a_page_says_what_to_do(name):
    app = open_page(name, run="gone")
    assert (app.title[0].value, app.button[0].label) == (name.title(), "Choose a campaign")
    assert "no run 'gone'" in said(app.warning)


@pytest.mark.parametrize("name", ["live", "gallery"])
@pytest.mark.parametrize("finding", ["1", "999999", "x", "9" * 30])
def test_every_kind_of_run_opens_with_any_finding_in_the_url(name, finding):
    ids = [fuzz(inputs=0).id, fuzz(inputs=3000, referee="none", guide="tknp", criteria=[]).id]
    never_started = create_run(CampaignSettings.build({}))
    control.stop(never_started)
    for run_id in (*ids, never_started.id):
        app = open_page(name, run=run_id, finding=finding)
        assert not app.error
        assert ("Unchecked" in said(app.info)) == (finding == "1" and run_id == ids[1])


def test_live_says_how_a_run_ended_and_offers_the_right_controls():
    finished = fuzz(inputs=2000)
    assert f"{finished.summary['confirmed']} confirmed findings from 2,000 inputs" in said(open_page("live").success)
    failed = create_run(CampaignSettings.build({}))
    failed.mark("failed", "The model file is gone.")
    app = open_page("live")
    assert "The model file is gone." in said(app.error)
    assert offered_controls(app)["offered"] == ["resume", "stop"]
    control.stop(failed)
    assert "Stopped" in said(app.run().info)


def test_every_criterion_has_a_curve_and_a_baseline_and_a_count_is_no_percentage():
    store = open_store(fuzz(inputs=2000, criteria=["nbc", "tknp:1"]).id)
    curve = store.curve()
    traces = charts.coverage_curves(curve, store.setup(), "inputs")["data"]
    assert [trace["y"] for trace in traces[::2]] == [[value] * 2 for value in curve[0].coverage.values()]
    assert [trace["y"][-1] for trace in traces[1::2]] == list(curve[-1].coverage.values())
    assert (traces[-1]["yaxis"], "%" in traces[-1]["name"]) == ("y2", False)


def test_the_neuron_map_has_a_square_per_neuron_and_marks_the_dead():
    store = open_store(fuzz(inputs=0, layers="deepxplore").id)
    shares, setup = store.state("coverage")["coverage/kmnc:1000/by_neuron"], store.setup()
    squares, crosses = charts.neuron_map("kmnc:1000", shares, setup)["data"]
    drawn = [cell for row in squares["z"] for cell in row if cell is not None]
    assert (len(drawn), np.mean(drawn)) == (268, pytest.approx(store.progress().coverage["kmnc:1000"], abs=1e-3))
    assert len(crosses["x"]) == len(setup.dead) > 0


def test_a_difference_is_amplified_by_the_gain_it_states():
    original = np.full((1, 3, 1), 100, np.uint8)
    picture, gain = amplified_difference(np.array([[[110], [100], [95]]], np.uint8), original)
    assert (gain, picture[0, 0, 0], picture[0, 1].sum(), picture[0, 2, 2]) == (25, 250, 0, 125)


def test_streamlit_run_listens_on_loopback_and_sends_no_statistics():
    config = tomllib.loads((ROOT / ".streamlit/config.toml").read_text())
    assert (config["server"]["address"], config["browser"]["gatherUsageStats"]) == ("127.0.0.1", False)


@pytest.mark.parametrize("name", ["live", "gallery"])
def test_a_run_deleted_while_it_is_open_gives_way_to_another(name):
    kept, deleted = fuzz(inputs=500), fuzz(inputs=500)
    app = open_page(name, run=deleted.id)
    delete_run(open_store(deleted.id))
    assert "may have been deleted" in said(app.run().warning)
    assert (bool(app.exception), app.selectbox(key="campaign-picker").value) == (False, kept.id)
