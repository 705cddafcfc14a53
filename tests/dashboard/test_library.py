from types import SimpleNamespace

import psutil
import pytest
from streamlit import config

import fuzzlens
from fuzzlens import library
from fuzzlens.classroom.policy import admit, admit_upload
from fuzzlens.cli.dashboard import server_command
from fuzzlens.errors import SettingsError
from fuzzlens.runs import control, create_run, list_runs
from fuzzlens.runs.catalogue import delete_run, rename_run
from fuzzlens.settings import CampaignSettings, files
from fuzzlens.settings.generator import GeneratorSettings
from fuzzlens.settings.study import StudySettings
from pages.components import classroom, runs
from tests.dashboard.helpers import button, offered_controls, open_page, said
from tests.helpers import REFERENCE, digit_folders, fuzz


def add(kind, name, owner="", **values):
    with library.draft(kind, name, owner) as entry:
        entry.values.update(values)
    return entry


def test_a_run_keeps_its_entry_through_a_rename_and_opens_after_a_delete(tmp_path, mnist):
    model, data = (
        add("model", "Mine", model=REFERENCE),
        add("data", "Digits", data=digit_folders(tmp_path / "d", mnist)),
    )
    run = fuzz("library:Mine", "library:Digits", inputs=1000)
    assert (run.settings.model, run.settings.data) == (model.source, data.source)
    model.rename("Renamed")
    assert fuzzlens.measure(run.settings.model, run.settings.data).accuracy > 0.9
    data.delete()
    assert (tmp_path / "d").is_dir()
    assert not open_page("gallery").error
    with pytest.raises(SettingsError, match="may have been deleted"):
        fuzzlens.measure(run.settings.model, run.settings.data)


def test_an_entry_that_fails_to_open_leaves_nothing(home):
    with pytest.raises(SettingsError), library.draft("data", "x") as entry:
        entry.rename(entry.upload("a.png", b"") * 99)
    assert list((home / "library/data").iterdir()) == []


def test_the_mapping_editor_mends_labels_for_good(tmp_path, mnist, started):
    data = add("data", "Words", data=digit_folders(tmp_path / "d", mnist, 3, {7: "a", 2: "b", 1: "c"}.get))
    app = open_page("library", {"check-model": "lenet5", "check-data": data.source})
    assert button(app, "Start campaign").disabled
    button(app, "Map labels as the model reads them").click().run()
    next(box for box in app.selectbox if box.label.startswith("**c**")).set_value(-1)
    button(app, "Save mapping").click().run()
    button(app, "Start campaign").click().run()
    result = fuzzlens.measure(started[0].model, started[0].data, criteria="nc")
    assert (result.images, result.accuracy) == (2, 1)


def test_runs_are_listed_with_their_size_renamed_and_deleted():
    fuzz(inputs=500)
    (store,), waiting = list_runs(), create_run(CampaignSettings())
    assert runs.labels([store])[store.id].startswith("DeepHunter · lenet5")
    rename_run(store, "  *new*  name ")
    assert runs.labels([store])[store.id].startswith("*new* name · lenet5")
    app = open_page("library", {"shelf": "Everything stored"})
    assert r"\*new\* name" in " ".join(each.value for each in app.markdown)
    assert f"{(store.folder / 'run.sqlite').stat().st_size / 1e6:.1f} MB" in said(app.caption)
    with pytest.raises(SettingsError, match="Stop it first"):
        delete_run(waiting)
    (store.folder / "run.sqlite").write_bytes(b"damaged" * 99)
    delete_run(store)
    assert [path.name for path in store.folder.parent.iterdir()] == [waiting.id]


def test_a_mutate_config_fills_the_form(started):
    app = open_page("campaign")
    app.text_area[0].set_value("[{'method': 'Brightness', 'params': {'factor': [2, 3]}}]")
    button(button(app, "Import").click().run(), "Start campaign").click().run()
    assert ([each.spelling for each in started[0].mutators], started[0].constraint.name) == (
        ["brightness:factor=2,3:offset=0"],
        "none",
    )


@pytest.mark.parametrize(
    ("configured", "bound", "expected"),
    [
        *((address, "127.0.0.1", False) for address in ("127.0.0.1", "localhost", "::1", "127.0.0.2")),
        *((address, "127.0.0.1", True) for address in (None, "", "0.0.0.0", "::", "192.0.2.1", "teacher.example")),
        ("127.0.0.1", "0.0.0.0", True),  # uvicorn's own --host
    ],
)
def test_any_address_but_loopback_means_a_classroom(monkeypatch, configured, bound, expected):
    socket = SimpleNamespace(laddr=SimpleNamespace(ip=bound), status=psutil.CONN_LISTEN)
    monkeypatch.setattr(psutil.Process, "net_connections", lambda *_: [socket])
    options = {"server.address": configured, "server.allowedHosts": ["localhost"]}
    monkeypatch.setattr(config, "get_option", options.get)
    monkeypatch.setattr(config, "set_option", options.__setitem__)
    monkeypatch.setenv("FUZZLENS_CLASSROOM", "0")
    classroom.detect_mode.__wrapped__()
    assert (classroom.in_classroom(), options["server.allowedHosts"] == []) == (expected, expected)
    assert f"--server.address={configured}" in server_command(configured, None)


@pytest.fixture
def in_class(monkeypatch):
    monkeypatch.setenv("FUZZLENS_CLASSROOM", "1")


@pytest.mark.parametrize(
    "values",
    [
        *({key: REFERENCE} for key in ("model", "referee")),
        {"model": "timm:resnet18"},
        {"strategy": "deepxplore", "peers": [REFERENCE]},
        *({key: __file__} for key in ("weights", "referee_weights", "classes", "data", "profile_data")),
        {"model": "lenet1", "strategy": "fuzzgan", "generator": "g.safetensors"},
    ],
)
def test_a_classroom_opens_no_code_or_path_in_the_form_or_in_the_engine(in_class, values):
    with pytest.raises(SettingsError, match="Classroom mode"):
        admit(CampaignSettings.build(values))
    with pytest.raises(SettingsError, match="Classroom mode"):
        fuzz(
            values.get("model", "lenet5"),
            values.get("data", "mnist:test"),
            inputs=1,
            **{k: v for k, v in values.items() if k not in ("model", "data")},
        )


def test_a_classroom_caps_every_kind_of_work():
    campaign = admit(CampaignSettings.build({"seeds": 9000, "budget": {"coverage": 1}}))
    assert (campaign.seeds, campaign.budget.seconds, campaign.budget.inputs) == (2000, 60, 100_000)
    assert (admit(GeneratorSettings()).learn_steps, admit(StudySettings()).workers) == (500, 1)
    assert all(admit(preset.settings) for preset in files.presets() if preset.family != "imagenet")
    for refused in (
        CampaignSettings.build({"mutators": "pgd:steps=5..900"}),
        StudySettings(scheduler="tcp://127.0.0.1:1"),
    ):
        with pytest.raises(SettingsError, match="lassroom mode"):
            admit(refused)
    for sizes, earlier in (({"a.png": 2**26}, 0), ({"a.npz": 1}, 0), ({"a.png": 1}, 5)):
        with pytest.raises(SettingsError, match="lassroom mode"):
            admit_upload(sizes, earlier)


def test_visitors_get_no_path_box_and_cannot_touch_each_others_runs(monkeypatch):
    create_run(CampaignSettings(name="the owner's"))
    monkeypatch.setenv("FUZZLENS_CLASSROOM", "1")
    monkeypatch.setattr(classroom, "current_visitor", lambda: "ann")
    assert (list_runs(), "A name or a path…" in open_page("campaign").selectbox(key="form0.model").options) == (
        [],
        False,
    )
    for owner in ("ann", "ben"):
        store = create_run(CampaignSettings(), owner)
        assert bool(offered_controls(open_page("live", run=store.id))) == (owner == "ann")
        assert open_page("library", {"shelf": "Everything stored"}).button(key=f"delete-{store.id}").disabled == (
            owner != "ann"
        )
    create_run(CampaignSettings(), "ann")
    with pytest.raises(SettingsError, match="2 runs going at once"):
        classroom.require_room("ann")
    assert control.status(store).state.active
