"""The Results tab: the latest answer to each question about a model, with the way to its detail and to a new one."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar, get_args

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from fuzzlens.assessments.store import AssessmentStore
from fuzzlens.audits.results import AuditResults
from fuzzlens.audits.store import AuditStore
from fuzzlens.audits.view import patch_pictures
from fuzzlens.campaign import ranking
from fuzzlens.campaign.measuring.record import main_weaknesses
from fuzzlens.campaign.measuring.view import why_only_examples
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.campaign.view import weakness_cards
from fuzzlens.diffs.store import DiffStore
from fuzzlens.records import RunState
from fuzzlens.repair.sources import Source
from fuzzlens.repair.store import RepairStore
from fuzzlens.runs import control
from fuzzlens.runs.api import run_of
from fuzzlens.runs.catalogue import open_store
from fuzzlens.runs.store import Store
from fuzzlens.scorecards.results import ScorecardResults
from fuzzlens.scorecards.sentences import basis, measure_title, opening, shown
from fuzzlens.scorecards.store import ScorecardStore
from fuzzlens.text import plural
from pages.campaign.main_weaknesses import link_to_gallery, main_rows
from pages.components import layout, markup, navigation, numbers, starting, status, watching
from pages.components.messages import as_text, explained
from pages.components.run_choice import run_labels
from pages.components.subjects import Part, Subject, digest
from pages.models import assessment
from pages.models.address import ModelsAddress
from pages.repair.form import usable

S = TypeVar("S", bound=Store)
_CONDITIONS = 6
_WEAKNESSES = 3
_NEW = ":material/add:"


def results(address: ModelsAddress, subject: Subject, runs: Sequence[Store]) -> None:
    """`runs` are the subject's, the newest first."""
    if address.run:
        assessed = open_store(address.run, AssessmentStore)
        assessment.header(address, assessed)
        watching.watch(assessed, lambda view: _of_assessment(subject, assessed))
        assessment.additions(assessed)
        return
    states = {store: control.status(store).state for store in runs}
    active = {store: state for store, state in states.items() if state.active}
    st.fragment(_latest, run_every=watching.TICK_SECONDS if active else None)(subject, runs, active)


def _of_assessment(subject: Subject, store: AssessmentStore) -> None:
    _three_answers([part for part in (store.audit(), store.scorecard(), store.survey()) if part])
    assessment.what_next(subject, store)


def _latest(subject: Subject, runs: Sequence[Store], active: dict[Store, RunState]) -> None:
    for store, state in active.items():
        status.rerun_if_changed(store, state)
    why, how_often, where = _three_answers(runs)
    with why:
        _new(subject, "audit", "Audit it", **subject.query)
    with how_often:
        _new(subject, "scorecard", "Score it", **subject.query)
    if not subject.why_no_new_run and where.button("Fuzz it", icon=_NEW, type="tertiary"):
        starting.fill_campaign_form(CampaignSettings.build({**subject.values, "strategy": "survey"}), subject.title)
        navigation.go_to("campaign")
    safer, fixed, report = st.columns(3, border=True)
    with safer:
        _card("Is the new version safer?", DiffStore, runs, _verdict)
        _new(subject, "compare", "Compare a version", view="models", new="True", **subject.query)
    with fixed:
        _card("Can I fix it?", RepairStore, runs, _verdict)
        # A repair learns best from a proved shortcut, and then from a scorecard.
        sources = [*_of(AuditStore, runs), *_of(ScorecardStore, runs), *_of(CampaignStore, runs)]
        if source := next((run for run in sources if isinstance(run, Source) and usable(run)), None):
            _new(subject, "repair", "Repair it", source=source.id)
        else:
            st.caption("Score or fuzz it first.")
    with report:
        _card("All in one report", AssessmentStore, runs, lambda store: None)
        _new(subject, "models", "Assess it", view="check", **subject.query)


def _three_answers(runs: Sequence[Store]) -> Sequence[DeltaGenerator]:
    why, how_often, where = columns = st.columns(3, border=True)
    with why:
        _card("Why does it fail?", AuditStore, runs, _why)
    with how_often:
        _card("How often?", ScorecardStore, runs, _how_often)
    with where:
        # Measured weaknesses say more than a later search's examples.
        searches = [run for run in _of(CampaignStore, runs) if not run.settings.budget.coverage_only]
        _card("Where does it break?", CampaignStore, sorted(searches, key=lambda run: not main_weaknesses(run)), _where)
    return columns


def _of(kind: type[S], runs: Sequence[Store]) -> list[S]:
    return [run for run in runs if isinstance(run, kind)]


def _card(question: str, kind: type[S], runs: Sequence[Store], draw: Callable[[S], None]) -> None:
    """The latest run of a kind, under links to it and to the earlier ones."""
    of_kind = _of(kind, runs)
    with layout.row():
        st.subheader(question, width="stretch")
        if not of_kind:
            return
        latest, *earlier = of_kind
        page = "gallery" if kind is CampaignStore else run_of(latest).page
        navigation.link(page, f"{latest.created:%d %b %H:%M}", ":material/open_in_full:", run=latest.id)
        if earlier:
            with st.popover(f"+{len(earlier)}", type="tertiary", help="The others"):
                for run_id, label in run_labels(earlier).items():
                    navigation.link(page, as_text(label), "", run=run_id)
    with st.container(), explained():
        if (state := control.status(latest).state) != RunState.FINISHED:
            status.badge(state)
        if _is_outdated(latest, runs):
            st.warning("The model or its images have changed since.")
        draw(latest)


def _is_outdated(store: Store, runs: Sequence[Store]) -> bool:
    """Whether the newest run has found something else under the same names, as in a checkpoint that was overwritten."""
    newest_first = sorted(runs, key=lambda run: run.id, reverse=True)
    for part in get_args(Part):
        newest = next(filter(None, (digest(run, part) for run in newest_first)), "")
        if digest(store, part) not in ("", newest):
            return True
    return False


def _new(subject: Subject, page: str, label: str, /, **query: str) -> None:
    if not subject.why_no_new_run:
        navigation.link(page, label, _NEW, **query)


def _verdict(store: Store) -> None:
    view = run_of(store).view()
    st.markdown(f"**{as_text(view.headline or view.outcome)}**  \n:small[{as_text(view.title)}]")


def _why(store: AuditStore) -> None:
    audit = AuditResults.read(store)
    if audit and audit.shortcuts:
        markup.show(replace(patch_pictures(audit, audit.shortcuts[0])[0], caption=""), side=markup.LARGE_SIDE)
    markup.draw("verdict", run_of(store).view())


def _how_often(store: ScorecardStore) -> None:
    scorecard = ScorecardResults.read(store)
    if scorecard is None:
        return
    setup = scorecard.setup
    bars = []
    if setup.is_labelled:
        bars.append(numbers.Bar("Clean", scorecard.clean.value, f"{scorecard.clean.value:.1%}", "right"))
    for name, mean in list(scorecard.means.items())[:_CONDITIONS]:
        figure = shown(setup, mean)
        bars.append(numbers.Bar(setup.condition(name).title, figure.value, f"{figure.value:.0%}"))
    numbers.bars(f"{measure_title(setup)}, averaged over the severities", bars)
    st.caption(as_text(f"{opening(scorecard)[0]} {basis(scorecard)}"))


def _where(store: CampaignStore) -> None:
    setup = store.setup()
    if setup is None:
        return
    if rows := main_rows(store, setup, _WEAKNESSES):
        link_to_gallery(store, replace(rows, caption=""))
        count = plural(len(main_weaknesses(store)), "main weakness")
        st.caption(f"{len(rows.examples)} of {count}.", help=as_text(rows.caption))
    else:
        cards = weakness_cards(store, setup, ranking.of_campaign(store, setup, _WEAKNESSES))
        link_to_gallery(store, replace(cards, caption=why_only_examples(store, setup) or "No findings."))
