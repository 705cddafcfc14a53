"""Classroom mode: when it holds, what it refuses, and who owns a run."""

import tomllib
from types import SimpleNamespace

import psutil
import pytest
from streamlit import config

from benchmarks import ROOT
from fuzzlens.assessments.settings import AssessmentSettings
from fuzzlens.campaign.presets import presets
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.classroom import admit, admit_upload
from fuzzlens.commands.dashboard import server_command
from fuzzlens.errors import SettingsError
from fuzzlens.generators.settings import GeneratorSettings
from fuzzlens.paths import in_classroom as is_classroom
from fuzzlens.records import RunState
from fuzzlens.runs import control
from fuzzlens.runs.catalogue import create_run, list_runs
from fuzzlens.study.settings import StudySettings
from pages.components import classroom
from tests.dashboard.helpers import click, controls_data, open_page, rerun, said
from tests.helpers import REFERENCE, fuzz

ANN = {"visitor": "ann's secret"}  # the session of a visitor


def test_streamlit_run_listens_on_loopback_and_sends_no_statistics():
    options = tomllib.loads((ROOT / ".streamlit/config.toml").read_text())
    assert options["server"]["address"] == "127.0.0.1"
    assert options["browser"]["gatherUsageStats"] is False


@pytest.mark.parametrize(
    ("configured", "bound", "is_shared"),
    [
        *((address, "127.0.0.1", False) for address in ("127.0.0.1", "localhost", "::1", "127.0.0.2")),
        *((address, "127.0.0.1", True) for address in (None, "", "0.0.0.0", "::", "192.0.2.1", "teacher.example")),
        ("127.0.0.1", "0.0.0.0", True),  # uvicorn's own --host
    ],
)
def test_any_address_but_loopback_means_a_classroom(monkeypatch, configured, bound, is_shared):
    socket = SimpleNamespace(laddr=SimpleNamespace(ip=bound), status=psutil.CONN_LISTEN)
    monkeypatch.setattr(psutil.Process, "net_connections", lambda *_: [socket])
    options = {"server.address": configured, "server.allowedHosts": ["localhost"]}
    monkeypatch.setattr(config, "get_option", options.get)
    monkeypatch.setattr(config, "set_option", options.__setitem__)
    monkeypatch.setenv("FUZZLENS_CLASSROOM", "0")
    classroom.detect_mode.__wrapped__()
    assert is_classroom() == is_shared
    assert options["server.allowedHosts"] == ([] if is_shared else ["localhost"])
    assert f"--server.address={configured}" in server_command(configured, None)


@pytest.mark.parametrize(
    "values",
    [
        *({field: REFERENCE} for field in ("model", "referee")),
        {"model": "timm:resnet18"},
        {"strategy": "deepxplore", "peers": [REFERENCE]},
        *({field: __file__} for field in ("weights", "referee_weights", "classes", "data", "profile_data")),
        {"model": "lenet1", "strategy": "fuzzgan", "generator": "g.safetensors"},
    ],
)
def test_a_classroom_opens_no_code_or_path_in_the_form_or_in_the_engine(in_classroom, values):
    with pytest.raises(SettingsError, match="Classroom mode"):
        admit(CampaignSettings.build(values))
    arguments = dict(values)
    images = arguments.pop("data", "mnist:test")
    with pytest.raises(SettingsError, match="Classroom mode"):
        fuzz(images=images, inputs=1, **arguments)


@pytest.mark.parametrize("mutator", ["square:queries=9999", "one_pixel:generations=99", "universal:epochs=99"])
def test_a_classroom_refuses_an_attack_that_takes_long(mutator):
    with pytest.raises(SettingsError, match="In classroom mode"):
        admit(CampaignSettings.build({"mutators": mutator}))
    name, _ = mutator.split(":")
    assert admit(CampaignSettings.build({"mutators": name})).mutators[0].name == name


def test_a_classroom_caps_every_kind_of_work():
    campaign = admit(CampaignSettings.build({"seeds": 9000, "budget": {"coverage": 1}}))
    assert campaign.seeds == 2000
    assert campaign.budget.seconds == 60
    assert campaign.budget.inputs == 100_000
    assert admit(GeneratorSettings()).learn_steps == 500
    assert admit(GeneratorSettings(polish_steps=5)).polish_steps == 0  # it would download a network
    assert admit(StudySettings()).workers == 1


def test_a_classroom_admits_every_preset_that_downloads_nothing():
    for preset in presets():
        if preset.family != "imagenet":
            assert admit(preset.settings).strategy == preset.settings.strategy


@pytest.mark.parametrize(
    "settings", [CampaignSettings.build({"mutators": "pgd:steps=5..900"}), StudySettings(scheduler="tcp://127.0.0.1:1")]
)
def test_a_classroom_refuses_what_it_cannot_cap(settings):
    with pytest.raises(SettingsError, match="lassroom mode"):
        admit(settings)


@pytest.mark.parametrize(("sizes", "earlier"), [({"a.png": 2**26}, 0), ({"a.npz": 1}, 0), ({"a.png": 1}, 5)])
def test_a_classroom_refuses_large_foreign_and_too_many_uploads(sizes, earlier):
    with pytest.raises(SettingsError, match="lassroom mode"):
        admit_upload(sizes, earlier)


def test_visitors_see_no_run_of_the_machines_owner_and_get_no_path_box(monkeypatch):
    create_run(CampaignSettings(name="the owner's"))
    monkeypatch.setenv("FUZZLENS_CLASSROOM", "1")
    assert list_runs() == []
    assert "A name or a path…" not in open_page("campaign").selectbox(key="form0.model").options


def test_a_visitor_can_control_and_delete_only_their_own_runs(in_classroom):
    own = create_run(CampaignSettings(), classroom.visitor_with(ANN["visitor"]))
    others = create_run(CampaignSettings(), classroom.visitor_with("ben's secret"))
    own.mark(RunState.PAUSED)
    others.mark(RunState.PAUSED)
    assert "stop" in controls_data(open_page("live", ANN, run=own.id))["offered"]
    assert controls_data(open_page("live", ANN, run=others.id)) is None
    app = open_page("models", ANN, view="stored")
    assert not app.button(key=f"delete-{own.id}").disabled
    assert app.button(key=f"delete-{others.id}").disabled


def test_a_visitor_with_two_active_runs_cannot_start_a_third(in_classroom, launched):
    ann = classroom.visitor_with(ANN["visitor"])
    ben = classroom.visitor_with("ben's secret")
    app = open_page("campaign", ANN)
    with control.claim(create_run(CampaignSettings(), ann)), control.claim(create_run(CampaignSettings(), ann)):
        app.button(key="start-mnist-adaptive").click()
        rerun(app)
        classroom.require_room(ben)
    assert "2 runs going at once" in said(app.error)
    assert launched == []


def test_an_assessment_and_its_part_count_as_one_run(in_classroom):
    ann = classroom.visitor_with(ANN["visitor"])
    assessment, part = create_run(AssessmentSettings(), ann), create_run(CampaignSettings(), ann)
    assessment.set_part(part)
    with control.claim(assessment), control.claim(part):
        classroom.require_room(ann)
        with control.claim(create_run(CampaignSettings(), ann)), pytest.raises(SettingsError, match="2 runs"):
            classroom.require_room(ann)


def test_a_study_runs_as_its_form_shows_it(in_classroom, launched):
    app = open_page("compare", view="studies", new="True")
    shown = {field: app.number_input(key=f"study.{field}").value for field in ("repeats", "passes", "seeds")}
    assert "at least" not in said(app.warning)
    click(app, "Start study")
    assert shown == {field: getattr(launched[0].settings, field) for field in shown}


def test_a_visitor_may_use_conditions():
    settings = CampaignSettings.build({"mutators": ["fog"]})
    assert admit(settings).mutators == settings.mutators
