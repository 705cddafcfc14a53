"""Live and the Gallery, and the inspector that both open."""

import html

import numpy as np
import pytest
from PIL import Image

import fuzzlens
from fuzzlens.campaign.measuring.record import main_weaknesses
from fuzzlens.campaign.measuring.view import sentence
from fuzzlens.campaign.results import summarise
from fuzzlens.campaign.selection import ORDERS, Selection
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.pictures import amplified_difference
from fuzzlens.records import RunState
from fuzzlens.runs import control, worker
from fuzzlens.runs.catalogue import create_run
from fuzzlens.runs.deletion import delete_run
from pages.campaign.live.coverage import curves_figure
from tests.dashboard.helpers import (
    click,
    component_data,
    controls_data,
    labelled,
    markup,
    open_page,
    rerun,
    said,
    shown_findings,
    unescaped,
)
from tests.dashboard.stored_runs import stored_campaign
from tests.helpers import REFERENCE, digit_folders, fuzz

both_pages = pytest.mark.parametrize("name", ["live", "gallery"])


def never_started():
    store = create_run(CampaignSettings())
    control.stop(store)
    return store


@both_pages
def test_with_no_runs_a_page_says_what_to_do(name):
    app = open_page(name)
    assert app.title[0].value == name.title()
    assert app.button[0].label == "Choose a campaign"


@both_pages
def test_a_finding_in_the_url_opens(name):
    app = open_page(name, run=stored_campaign("unrefereed").id, finding="1")
    assert "Unchecked" in said(app.info)
    assert not app.error


@both_pages
@pytest.mark.parametrize("finding", ["999999", "x", "9" * 30])
def test_a_finding_that_does_not_exist_leaves_the_url(name, finding):
    app = open_page(name, run=stored_campaign("unrefereed").id, finding=finding)
    assert ("This run has no finding" in said(app.toast)) == (finding == "999999")
    assert "finding" not in app.query_params
    assert "Unchecked" not in said(app.info)
    assert not app.error


@both_pages
@pytest.mark.parametrize("finding", ["1", "999999", "x", "9" * 30])
def test_a_run_without_findings_opens_with_any_finding_in_the_url(name, finding):
    for store in (stored_campaign("measurement"), never_started()):
        app = open_page(name, run=store.id, finding=finding)
        assert "finding" not in app.query_params
        assert not app.error


@both_pages
def test_a_run_deleted_while_it_is_open_says_so_and_shows_no_other_unasked(name):
    kept = stored_campaign("adaptive")
    deleted = stored_campaign("unrefereed")
    app = open_page(name, run=deleted.id)
    delete_run(deleted)
    assert "may have been deleted" in said(rerun(app).warning)
    assert not component_data(app, "grid")
    assert labelled(click(app, "Show another").selectbox, "Run").value == kept.id


def test_picking_another_run_drops_what_belongs_to_the_first():
    first = stored_campaign("unrefereed")
    second = stored_campaign("adaptive")
    app = open_page("gallery", run=first.id, seed="3", cause="blur")
    labelled(app.selectbox, "Run").set_value(second.id)
    assert rerun(app).query_params == {"run": second.id, "view": "weaknesses"}


def test_live_says_what_a_finished_run_found():
    totals = summarise(stored_campaign("refereed"))
    outcome = said(open_page("live").success)
    found = f"{totals['weaknesses']} weaknesses in {totals['confirmed']} confirmed findings"
    assert f"Spent the budget of 4,000 inputs. {found} from 4,000 inputs" in outcome


def test_live_links_to_the_gallery_of_its_own_run(links):
    store = stored_campaign("unrefereed")
    open_page("live")
    assert links == [("gallery", {"run": store.id})]


@both_pages
def test_how_often_starts_the_models_scorecard_and_then_links_to_it(name, launched, links, redirects):
    campaign = stored_campaign("random_lenet1")
    click(open_page(name), "How often?")
    (scorecard,) = launched
    assert scorecard.settings.model == campaign.settings.model
    assert redirects == [("scorecard", {"run": scorecard.id})]
    open_page(name, run=campaign.id)
    assert ("scorecard", {"run": scorecard.id}) in links


def test_the_gallery_opens_on_weaknesses_and_can_show_those_of_pairs_alone():
    weaknesses = fuzzlens.open_run(stored_campaign("survey").id).weaknesses
    app = open_page("gallery", view="weaknesses")
    (cards,) = component_data(app, "picker")
    assert all(html.escape(sentence) in cards["html"] for sentence in weaknesses.sentence[:10])
    assert "<i>" not in cards["html"]
    app.segmented_control[0].set_value(True)
    (cards,) = component_data(rerun(app), "picker")
    assert cards["html"].count("together, but neither alone") == cards["html"].count("<button") > 0


@pytest.mark.parametrize("weakness", ["1:2:no'such", "x", "9" * 30 + ":1:fog", "1:2:"])
def test_a_weakness_in_the_url_that_the_run_lacks_does_no_harm(weakness):
    stored_campaign("survey")
    app = open_page("gallery", weakness=weakness, view="weaknesses")
    assert component_data(app, "picker")[0]["html"].count("<button") == 10


def test_measured_weaknesses_lead_the_gallery_live_and_the_model_and_open_their_findings(launched):
    store = stored_campaign("refereed")
    assert "These are examples" in said(click(open_page("gallery"), "Measure").caption)
    worker.work(launched[0])
    first, *_ = main_weaknesses(store)
    for page in ("gallery", "live", "models"):
        rows = component_data(open_page(page, run=store.id), "picker")[0]["html"]
        assert html.escape(sentence(first, store.setup())) in rows.partition("</button>")[0]
    findings = fuzzlens.open_run(store.id).findings
    own = findings[findings.label.isin(first.labels) & (findings.needs == " + ".join(first.needs))]
    own = own[(own.verdict == "confirmed") & ((own.prediction == first.prediction) | (first.prediction is None))]
    assert shown_findings(open_page("gallery", weakness="main1")) == own.id.tolist()[:80]


def test_live_says_why_a_run_failed_and_offers_the_right_controls():
    store = create_run(CampaignSettings())
    store.mark(RunState.FAILED, "The model file is gone.")
    app = open_page("live")
    assert "The model file is gone." in said(app.error)
    assert controls_data(app)["offered"] == ["resume", "stop"]
    control.stop(store)
    assert "Stopped" in said(rerun(app).info)


def test_every_criterion_has_a_curve_and_a_baseline_and_a_count_is_no_percentage():
    store = stored_campaign("refereed")
    curve = store.curve()
    traces = curves_figure(curve, store.setup(), "inputs")["data"]
    baselines = [trace for trace in traces if trace["uid"].startswith("seeds")]
    lines = [trace for trace in traces if trace["uid"].startswith("line")]
    assert [trace["y"] for trace in baselines] == [[value, value] for value in curve[0].coverage.values()]
    assert [trace["y"][-1] for trace in lines] == list(curve[-1].coverage.values())
    count = next(trace for trace in lines if "tknp" in trace["name"])
    assert count["yaxis"] == "y2"
    assert "%" not in count["name"]


def test_live_paints_every_neuron_and_counts_the_dead():
    store = stored_campaign("measurement")
    (network,) = component_data(open_page("live", run=store.id), "network")
    scene = network["scene"]
    lane = next(lane for lane in scene["criteria"] if lane["spelling"] == "kmnc:1000")
    widths = [layer["width"] for layer in scene["layers"]]
    shares = [layer["share"] for layer in lane["layers"]]
    assert sum(widths) == 268
    assert np.average(shares, weights=widths) == pytest.approx(store.progress().coverage["kmnc:1000"], abs=1e-3)
    assert f"{len(store.setup().dead)} dead neuron" in scene["caption"]


def test_a_difference_is_amplified_by_the_gain_it_states():
    original = np.full((1, 3, 1), 100, np.uint8)
    picture, gain = amplified_difference(np.array([[[110], [100], [95]]], np.uint8), original)
    lighter, same, darker = picture[0]
    assert gain == 25
    assert lighter[0] == 250  # red
    assert same.sum() == 0
    assert darker[2] == 125  # blue


@pytest.mark.slow
def test_every_view_of_a_finding_works_for_a_users_own_model_and_folder(tmp_path, mnist):
    run = fuzz(REFERENCE, digit_folders(tmp_path / "d", mnist, 40), inputs=1000, referee="lenet5")
    seed = run.finding(1).seed_id
    chip = open_page("gallery", seed=str(seed)).button(key="clear-seed")
    assert np.array_equal(Image.open(tmp_path / "d" / unescaped(chip.label)), run.store.seed(seed).image[..., 0])
    for tab in ("", "steps", "heat", "neurons", "boundary", "shrink", "reproduce"):
        app = open_page("gallery", tab=tab, finding="1")
        assert not app.error
    assert "identical to the stored one" in said(app.success)
    scope = {}
    exec(app.code[0].value, scope)
    assert np.array_equal(scope["result"].image, run.finding(1).image)


def test_live_shows_the_account_as_text():
    store = stored_campaign("html_classes")
    page = markup(open_page("live", run=store.id))
    for fact in store.tested():
        assert fact.text in html.unescape(page)


def test_filters_do_not_follow_to_another_run():
    first = stored_campaign("refereed")
    second = stored_campaign("unrefereed")
    app = open_page("gallery", run=first.id, label="4", seed="7")
    labelled(app.selectbox, "Run").set_value(second.id).run()
    assert labelled(app.multiselect, "True class").value == []
    assert shown_findings(app) == second.findings.ids(Selection(order=next(iter(ORDERS))))[:80]
