"""The Campaign page: its form, and starting what the form holds."""

import threading

import pytest
import streamlit as st

from fuzzlens import library
from fuzzlens.campaign.presets import load_campaign
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.records import RunState
from fuzzlens.runs import control
from fuzzlens.runs.catalogue import list_runs
from fuzzlens.runs.deletion import delete_entry
from fuzzlens.settings.strategies import StrategySettings
from pages.components import starting
from tests.dashboard.helpers import button, click, open_page, rerun, said

PRESETS = (
    "mnist-survey",
    "mnist-adaptive",
    "mnist-coverage",
    "mnist-deephunter-attacks",
    "cifar10-deepxplore",
    "cifar10-fuzzgan",
    "imagenet-dlfuzz",
    "imagenet-attack",
)
UNUSUAL = {
    "name": "x",
    "classes": "a,b",
    "size": "20x30",
    "normalise": "half",
    "crop": "squash",
    "interpolation": "bicubic",
    "output": "1",
    "referee_normalise": "mnist",
    "first_label": 0,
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


@pytest.mark.parametrize("settings", [*map(load_campaign, PRESETS), CampaignSettings.build(UNUSUAL)])
def test_the_form_gives_back_exactly_what_it_was_filled_with(settings, monkeypatch):
    started = []
    monkeypatch.setattr(starting, "check_and_start", started.append)
    app = open_page("campaign", {"form-settings": settings.plain()})
    assert app.code[0].value == settings.command()
    click(app, "Start campaign")
    assert started == [settings]


def test_clicks_reach_the_settings(launched):
    app = open_page("campaign")
    app.pills(key="form0.strategy").set_value("random")
    app.pills(key="form0.mutators").set_value(["fgsm", "rotate"]).run()
    app.selectbox(key="form0.as-random.rotate.angle.mode").set_value("list")
    app.number_input(key="form0.seeds").set_value(20)
    app.number_input(key="form0.budget.inputs").set_value(None)
    app.number_input(key="form0.budget.passes").set_value(50).run()
    app.text_input(key="form0.as-random.rotate.angle.list").set_value("5, 10")
    click(app, "Start campaign")
    search = launched[0].settings
    assert search.title == "Random"
    assert search.plain()["budget"] == {"passes": 50}
    spellings = [mutator.spelling for mutator in search.mutators]
    assert spellings == ["rotate:angle=5,10", "fgsm"]


def test_coverage_only_starts_a_measurement_and_goes_to_live(launched, redirects):
    app = open_page("campaign")
    app.number_input(key="form0.seeds").set_value(20)
    click(app, "Coverage only")
    (store,) = launched
    assert store.settings.budget.coverage_only
    assert redirects == [("live", {"run": store.id})]


@pytest.mark.parametrize("name", StrategySettings.members)
def test_picking_a_strategy_brings_its_own_defaults(name, launched):
    app = open_page("campaign")
    app.selectbox(key="form0.model").set_value("lenet1")
    app.number_input(key="form0.seeds").set_value(20)
    app.pills(key="form0.strategy").set_value(name)
    click(app, "Start campaign")
    started = launched[0].settings
    expected = CampaignSettings.build({"model": "lenet1", "strategy": name})
    assert started.strategy == expected.strategy
    assert started.constraint == expected.constraint
    assert started.distinct == expected.distinct
    assert started.counted == expected.counted
    assert started.layers == expected.layers
    assert started.batch_size == expected.batch_size


def test_an_impossible_form_says_why_and_cannot_start():
    app = open_page("campaign")
    app.pills(key="form0.criteria").set_value([])
    assert "No criterion" in said(rerun(app).error)
    assert button(app, "Start campaign").disabled


def test_the_data_follows_the_model_and_a_mismatch_is_refused_beside_the_form():
    app = open_page("campaign")
    app.selectbox(key="form0.model").set_value("vgg11-slim").run()
    assert "--data cifar10:test" in app.code[0].value
    app.selectbox(key="form0.data").set_value("mnist:test").run()
    assert "would mean nothing" in said(app.error)
    assert button(app, "Start campaign").disabled


def test_what_a_loaded_form_has_for_its_model_follows_another_model(launched):
    loaded = {"model": "lenet5", "referee": "mnist-referee", "profile_data": "mnist:train", "normalise": "half"}
    loaded |= {"strategy": "deepxplore", "peers": ["lenet1"]}
    app = open_page("campaign", {"form-settings": CampaignSettings.build(loaded).plain(), "form-number": 1})
    app.selectbox(key="form1.model").set_value("lenet4")
    rerun(app)
    assert (app.selectbox(key="form1.referee").value, app.text_input(key="form1.normalise").value) == (
        "mnist-referee",
        "",
    )
    app.selectbox(key="form1.model").set_value("cifar10-cnn")
    click(rerun(app), "Start campaign")
    settings = launched[0].settings
    assert (settings.referee_source, settings.profile_source) == ("cifar10-resnet", "cifar10:train")
    assert settings.peer_sources == ("vgg11-slim",)


def test_a_new_session_with_the_same_address_has_the_same_form():
    app = open_page("campaign")
    app.button(key="edit-mnist-dlfuzz").click().run()
    app.number_input(key="form1.seeds").set_value(0).run()  # an impossible value is kept too
    app.number_input(key="form1.budget.inputs").set_value(4000).run()
    reloaded = open_page("campaign", **app.query_params)
    assert "seeds" in said(reloaded.error)
    reloaded.number_input(key="form1.seeds").set_value(30).run()
    assert "--strategy dlfuzz" in reloaded.code[0].value
    assert "--inputs 4000" in reloaded.code[0].value
    assert "--strategy survey" in open_page("campaign").code[0].value


def test_the_guide_gives_way_when_its_criterion_is_dropped_and_a_reload_keeps_it():
    app = open_page("campaign")
    app.pills(key="form0.criteria").set_value(["NBC", "SNAC"]).run()
    app.pills(key="form0.criteria").set_value(["KMNC", "NBC", "SNAC"]).run()
    assert "--guide nbc" in app.code[0].value
    assert open_page("campaign", **app.query_params).code[0].value == app.code[0].value


def test_a_model_that_was_deleted_is_not_replaced_by_another(launched):
    with library.draft("model", "Mine") as entry:
        entry.values["model"] = "lenet1"
    app = open_page("campaign")
    app.selectbox(key="form0.model").set_value(entry.source).run()
    delete_entry(entry)
    for tab in (rerun(app), open_page("campaign", **app.query_params)):
        assert "may have been deleted" in said(click(tab, "Start campaign").error)
    assert launched == []


def test_a_classroom_refuses_a_file_whose_data_it_does_not_offer(in_classroom):
    app = open_page("campaign")
    app.file_uploader[0].set_value(("empty.toml", b"", "text/plain"))
    assert "no settings" in said(rerun(app).error)
    app.file_uploader[0].set_value(("mine.toml", b'data = "library:gone"', "text/plain"))
    assert "library:gone, which you do not have here" in said(rerun(app).error)


def test_a_missing_model_is_reported_as_text_and_leaves_no_run():
    app = open_page("campaign")
    app.selectbox(key="form0.model").set_value("A name or a path…").run()
    app.text_input(key="form0.model.path").set_value("![x](y)*a*.py:build").run()
    click(app, "Start campaign")
    assert r"\!\[x\]\(y\)\*a\*\.py does not exist" in app.error[0].value
    assert list_runs() == []


def test_a_mutate_config_fills_the_form(launched):
    app = open_page("campaign")
    app.number_input(key="form0.seeds").set_value(20)
    app.text_area[0].set_value("[{'method': 'Brightness', 'params': {'factor': [2, 3]}}]")
    click(app, "Import")
    click(app, "Start campaign")
    started = launched[0].settings
    assert [mutator.spelling for mutator in started.mutators] == ["brightness:factor=2,3:offset=0"]
    assert started.constraint.name == "none"


@pytest.fixture
def one_tab(monkeypatch):
    """Lets `starting.start` be called as from one tab's scripts, with no page around it."""
    monkeypatch.setattr(st, "session_state", {})
    monkeypatch.setattr(st, "stop", lambda: None)


def test_the_second_half_of_a_double_click_starts_nothing_even_while_the_first_is_at_it(one_tab, monkeypatch):
    second_click = threading.Thread(target=starting.start, args=(CampaignSettings(),))
    monkeypatch.setattr(control, "launch", lambda store: second_click.start())
    starting.start(CampaignSettings())
    second_click.join()
    assert len(list_runs()) == 1


def test_the_same_settings_start_again_only_once_the_last_run_is_under_way_or_over(one_tab, launched, monkeypatch):
    monkeypatch.setattr(starting, "_DOUBLE_CLICK_SECONDS", 0)
    starting.start(CampaignSettings())
    with control.claim(launched[0]):
        starting.start(CampaignSettings())
    assert len(launched) == 1
    launched[0].mark(RunState.STOPPED)
    starting.start(CampaignSettings())
    assert len(launched) == 2
