"""Whatever a user does, a page's URL, what it shows, and what its buttons act on stay the same thing."""

import io
import re
import shutil
from functools import cache
from html import unescape

import numpy as np
import pytest
import streamlit as st
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as some
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

import fuzzlens
from benchmarks import ROOT
from fuzzlens.campaign.selection import Selection
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.data import load_data
from fuzzlens.paths import home
from fuzzlens.runs.catalogue import list_runs, open_store
from pages.components import custom, starting
from tests.dashboard.helpers import click, component_data, labelled, open_page, rerun, said, shown_findings
from tests.dashboard.stored_runs import stored_campaign, unpack_released_runs
from tests.diffs.helpers import diff
from tests.scorecards.helpers import scorecard

NEW_RUN = "29990101-000000-"


def test_only_one_module_touches_the_query():
    pattern = re.compile(r"st\.query_params|bind=")
    assert [path.name for path in (ROOT / "pages").rglob("*.py") if pattern.search(path.read_text())] == ["address.py"]


def values(app, parameter):
    given = app.query_params.get(parameter, [])
    return [given] if isinstance(given, str) else given


def choices(app):
    """The widgets that stand for a part of the address."""
    widgets = [*app.selectbox, *app.multiselect, *app.segmented_control, *app.toggle]
    return [widget for widget in widgets if "Address." in (widget.key or "")]


def on_screen(app):
    return {
        "choices": [(widget.label, widget.value) for widget in choices(app)],
        "words": said([*app.subheader, *app.caption, *app.warning, *app.error]),
        "tiles": [[tile["id"] for tile in grid["tiles"]] for grid in component_data(app, "grid")],
        "pressed": [re.findall('data-pick="([^"]*)" aria-pressed="true"', part["html"]) for part in pickers(app)],
    }


def pickers(app):
    return component_data(app, "picker")


class Visit(RuleBasedStateMachine):
    """One tab on one page. `links` are queries to follow, and `check` holds the page against its URL."""

    def __init__(self, page, links, check, outside):
        super().__init__()
        self.page, self.links, self.check, self.outside = page, links, check, outside
        self.app = open_page(page, **links[0])
        self.history = []

    def teardown(self):
        for store in list_runs():
            if store.id.startswith(NEW_RUN):
                shutil.rmtree(store.folder)

    def load(self, query):
        self.app.query_params.clear()
        self.app.query_params.update(query)
        rerun(self.app)

    @rule(number=some.integers(0, 99))
    def follow_a_link(self, number):
        self.load(self.links[number % len(self.links)])

    @rule(which=some.integers(0, 99), option=some.integers(0, 99))
    def change_a_choice(self, which, option):
        if not (widgets := choices(self.app)):
            return
        widget = widgets[which % len(widgets)]
        if widget.type == "toggle":
            widget.set_value(not widget.value)
        elif options := self.outside.options[widget.key]:
            chosen = options[option % len(options)]
            widget.set_value(list({*widget.value} ^ {chosen}) if widget.type == "multiselect" else chosen)
        rerun(self.app)

    @rule(number=some.integers(0, 999))
    def click_on_a_picture(self, number):
        picks = [(key, pick) for key, html in self.outside.drawn.items() for pick in re.findall('pick="([^"]*)"', html)]
        if picks:
            key, pick = picks[number % len(picks)]
            self.outside.clicks[key] = unescape(pick)
            rerun(self.app)
            self.outside.clicks.clear()

    @rule(steps=some.integers(2, 4))
    def go_back(self, steps):
        self.load(self.history[-steps:][0])

    @rule()
    def reload(self):
        before = on_screen(self.app), dict(self.app.query_params)
        self.app = open_page(self.page, **self.app.query_params)
        assert (on_screen(self.app), self.app.query_params) == before

    @rule(number=some.integers(0, 99))
    def runs_appear(self, number):
        before = on_screen(self.app)["choices"], dict(self.app.query_params)
        stores = list_runs()
        for index, store in enumerate({store.kind: store for store in stores[: number + 1]}.values()):
            shutil.copytree(store.folder, store.folder.with_name(f"{NEW_RUN}{len(stores) + index:05}"))
        assert (on_screen(rerun(self.app))["choices"], self.app.query_params) == before

    @invariant()
    def the_page_is_its_url(self):
        self.history.append(dict(self.app.query_params))
        self.outside.drawn.clear()
        self.outside.files.clear()
        rerun(self.app)
        assert self.app.query_params == self.history[-1]
        assert not self.app.error
        runs = [run for name in ("run", "runs", "source", "campaign") for run in values(self.app, name)]
        if "gone" in runs:
            assert "may have been deleted" in said(self.app.warning)
        else:
            self.check(self.app, self.outside)


class Outside:
    """Stands in for the browser and the worker: it keeps what is offered for download, clicks, and notes starts."""

    def __init__(self, monkeypatch, links):
        self.files, self.drawn, self.clicks, self.options, self.started, self.links = {}, {}, {}, {}, [], links
        mount = custom.mount

        def mount_and_click(name, data, *, key, on_event=None, **more):
            if name == "picker" and on_event:
                self.drawn[key] = data["html"]
                if key in self.clicks:
                    on_event(self.clicks.pop(key))
            return mount(name, data, key=key, on_event=on_event, **more)

        def noting_options(widget):
            def draw(self_, label, options, *arguments, **more):
                self.options[more.get("key")] = list(options)
                return widget(self_, label, options, *arguments, **more)

            return draw

        monkeypatch.setattr(custom, "mount", mount_and_click)
        monkeypatch.setattr(st, "download_button", lambda label, data, name, **_: self.files.update({name: data}))
        for name in ("start", "check_and_start"):
            monkeypatch.setattr(starting, name, self.started.append)
        for name in ("selectbox", "multiselect", "segmented_control"):
            generator = type(st._main)
            monkeypatch.setattr(generator, name, noting_options(getattr(generator, name)))
            monkeypatch.setattr(st, name, getattr(st._main, name))

    def start(self, app, label):
        click(app, label)
        return self.started.pop()

    def runs_exported(self):
        return {re.search(r"\d{8}-\d{6}-\w{5}|example", name)[0] for name in self.files if name != "study.toml"}


@cache
def table_of(run_id):
    return fuzzlens.open_run(run_id).findings


def findings_in(app):
    """What the URL asks for, worked out from the run's table."""
    found = table_of(app.query_params["run"])
    columns = {"seed": "seed_id"} | {name: name for name in ("label", "prediction", "verdict", "cause", "needs")}
    for parameter, column in columns.items():
        found = found[found[column].astype(str).isin(values(app, parameter) or found[column].astype(str))]
    if mutators := values(app, "mutator"):
        found = found[found.lineage.str.contains("|".join(mutators))]
    if app.query_params.get("review") == "done":
        found = found[:0]
    if weakness := app.query_params.get("weakness"):
        if not values(app, "verdict"):
            counted = found[found.verdict != "doubtful"]
            found = counted if len(counted) else found
        label, prediction, *needs = weakness.split(":")
        found = found[(found.label == int(label)) & (found.prediction == int(prediction))]
        found = found[found.needs == " + ".join(needs)]
    return sorted(found.id)


def check_gallery(app, outside):
    wanted = findings_in(app)
    assert f" {len(wanted):,} finding" in f" {said(app.caption)}"
    assert any(menu.proto.popover.label.startswith(f"Export {len(wanted):,} ") for menu in app.get("popover"))
    if wanted:
        exported = np.load(io.BytesIO(outside.files[f"fuzzlens-{app.query_params['run']}.npz"]()))["ids"].tolist()
        assert sorted(exported) == wanted
        assert shown_findings(app) == exported[80 * (int(app.query_params.get("page", 1)) - 1) :][:80]
    for part in pickers(app):
        for pressed in re.findall('<button[^>]*aria-pressed="true".*?</button>', part["html"], re.DOTALL):
            if "weakness" not in app.query_params:  # a group or a confusion says how many it opens
                assert re.search(rf"\b{len(wanted)}( finding|<)", pressed)


def check_live(app, outside):
    store = open_store(app.query_params["run"], CampaignStore)
    curves = component_data(app, "chart")[0]["figure"]
    assert curves["data"][-1]["x"][-1] == getattr(store.progress(), app.query_params.get("against", "inputs"))
    assert f"from {store.progress().inputs:,} inputs" in said(app.success)
    assert outside.runs_exported() == {store.id}


def check_scorecard(app, outside):
    store = open_store(app.query_params["run"])
    assert outside.runs_exported() == {store.id}
    (pressed,), _ = on_screen(app)["pressed"]
    condition, severity = pressed.split(":")
    if app.query_params.get("cell", "").partition(":")[0] in store.settings.conditions:
        assert pressed == app.query_params["cell"]
    campaign = outside.start(app, "Start campaign")
    assert (campaign.model, campaign.mutators[0].name) == (store.settings.model, condition)
    assert f"at severity {severity}" in said(app.subheader)


def check_repair(app, outside):
    if "run" in app.query_params:
        assert outside.runs_exported() == {app.query_params["run"]}
    elif values(app, "source"):
        assert labelled(app.multiselect, "Learn from").value == values(app, "source")
        assert list(outside.start(app, "Start repair").runs) == values(app, "source")


def check_generator(app, outside):
    assert labelled(app.selectbox, "Generator").value == app.query_params["run"]
    assert outside.runs_exported() <= {app.query_params["run"]}
    assert outside.start(app, "Start a campaign").generator == app.query_params["run"]


def check_compare(app, outside):
    view = app.query_params["view"]
    assert labelled(app.segmented_control, "View").value == view
    if view == "overlay":
        ends = [open_store(run).progress().inputs for run in values(app, "runs")]
        assert labelled(app.multiselect, "Runs").value == values(app, "runs")
        if app.query_params.get("against") == "inputs" and ends:
            assert [line["x"][-1] for line in component_data(app, "chart")[0]["figure"]["data"]] == ends
    elif view == "replay":
        assert labelled(app.selectbox, "Old findings").value == app.query_params["campaign"]
    elif "new" in app.query_params:
        assert labelled(app.selectbox, "Old model").value == app.query_params.get("model", "lenet5")
    else:
        assert outside.runs_exported() == {app.query_params["run"]}


def check_models(app, outside):
    outside.links.clear()
    rerun(app)
    model, data = app.query_params["model"], app.query_params["data"]
    for page, query in outside.links:
        if page in ("scorecard", "gallery") and "run" in query:
            assert (open_store(query["run"]).settings.model, open_store(query["run"]).settings.data) == (model, data)
        elif "model" in query:
            assert (query["model"], query["data"]) == (model, data)


def check_audit(app, outside):
    assert outside.runs_exported() == {app.query_params["run"]}
    if app.query_params["view"] == "mistakes":
        images = fuzzlens.open_audit(app.query_params["run"]).table
        mistakes = images[images.label != images.prediction]
        pairs = images.label.astype(str) + ":" + images.prediction.astype(str)
        in_pair = images[pairs == app.query_params.get("pair")]
        assert sorted(shown_findings(app)) == sorted((in_pair if len(in_pair) else mistakes).row)


def check_campaign(app, outside):
    assert outside.start(app, "Start campaign").command() == app.code[0].value
    first_card = app.button(key=f"start-{app.query_params.get('family', 'mnist')}-survey")
    first_card.click()
    rerun(app)
    assert outside.started.pop().strategy.name == "survey"


def campaigns():
    return [stored_campaign(recipe).id for recipe in ("refereed", "unrefereed")]


def gallery_links():
    one, other = campaigns()
    finding = open_store(one).findings.get(open_store(one).findings.ids(Selection(verdicts=["confirmed"]))[0])
    weakness = f"{finding.label}:{finding.prediction}:{':'.join(finding.needs)}"
    return [
        {},
        {"run": one, "weakness": weakness},
        {"run": one, "weakness": weakness, "label": str((finding.label + 1) % 10), "view": "confusions"},
        {"run": one, "weakness": weakness, "view": "groups", "group": "pair"},
        {"run": other, "label": ["4", "zebra"], "needs": "rotate", "view": "groups"},
        {"run": one, "view": "main", "weakness": "main1", "page": "0"},
        {"run": one, "verdict": "doubtful", "sort": "newest", "seed": "x"},
    ]


def scorecard_links():
    one, other = (scorecard(model, images=20).id for model in ("lenet5", "lenet1"))
    return [{}, {"run": one, "cell": "fog:2"}, {"run": other, "cell": "snow:9"}]


def released(kind):
    unpack_released_runs()
    return next(store.id for store in list_runs() if store.kind == kind)


def compare_links():
    return [
        {},
        {"run": diff("lenet1", "lenet5", images=20).id, "cell": "low_light:2"},
        {"run": released("study")},
        {"runs": campaigns(), "against": "inputs"},
        {"view": "replay"},
        {"view": "models", "new": "True", "model": "lenet1", "data": "mnist:test"},
    ]


def models_links():
    runs = [*campaigns(), stored_campaign("random_lenet1").id, scorecard("lenet1", images=20).id]
    return [{"view": "results"}, *({"run": run} for run in runs)]


def audit_links():
    digits = load_data("mnist:test")
    np.savez(home() / "digits.npz", images=digits.images[:200], labels=digits.labels[:200])
    audit = fuzzlens.audit("lenet1", home() / "digits.npz", referee="none", device="cpu")
    return [{}, {"run": audit.id, "view": "mistakes", "pair": "x"}]


PAGES = {
    "gallery": (gallery_links, check_gallery, 25),
    "live": (lambda: [{}, *({"run": run, "against": "passes"} for run in campaigns())], check_live, 8),
    "scorecard": (scorecard_links, check_scorecard, 8),
    "repair": (lambda: [{"source": campaigns()[0]}, {"run": released("repair")}, {"source": "gone"}], check_repair, 12),
    "generator": (lambda: [{"run": released("generator")}, {"view": "train"}], check_generator, 8),
    "compare": (compare_links, check_compare, 15),
    "models": (models_links, check_models, 8),
    "audit": (audit_links, check_audit, 8),
    "campaign": (lambda: [{}, {"family": "cifar10"}, {"family": "x", "section": "budget"}], check_campaign, 4),
}


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES)
def test_the_url_the_screen_and_the_buttons_agree_after_every_step(page, monkeypatch, links):
    make_links, check, steps = PAGES[page]
    followed = make_links() + ([{"run": "gone"}] if page != "campaign" else [])
    monkeypatch.setattr("pages.models.health_check.health_check", lambda *_: None)  # it would load every model
    outside = Outside(monkeypatch, links)
    options = settings(
        max_examples=3, stateful_step_count=steps, suppress_health_check=list(HealthCheck), phases=[Phase.generate]
    )
    run_state_machine_as_test(lambda: Visit(page, followed, check, outside), settings=options)
