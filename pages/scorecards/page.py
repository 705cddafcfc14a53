"""Scorecard: how often does the model fail, and under what?"""

from fuzzlens.scorecards.store import ScorecardStore
from pages.components import run_choice, subjects
from pages.components.messages import empty_state
from pages.scorecards.cell import ScorecardAddress
from pages.scorecards.form import scorecard_form
from pages.scorecards.watch import watch

address = ScorecardAddress.read()
if address.model and not address.run:
    scorecard_form(subjects.heading("How often does it fail?", address.settle()))
elif scorecard := run_choice.shown_run(address, ScorecardStore):
    watch(address.settle(run=scorecard.id, model="", data=""), scorecard)
else:
    empty_state("No scorecards yet", "A scorecard says how often a model fails.", "Choose a model", "models")
