"""What is doubtful about a campaign, why it is not getting anywhere, and what to try."""

import math

from fuzzlens.records import Progress, Setup
from fuzzlens.runs import control
from fuzzlens.runs.campaigns import CampaignStore
from fuzzlens.runs.verdicts import Aftermath
from fuzzlens.text import plural

STALL_INPUTS = 10_000  # with no gain in coverage for this long, the search has stalled

# How much must have happened before each piece of advice is more than a guess.
_INPUTS_TO_EXPECT_A_FAILURE = 5000
_INPUTS_TO_JUDGE_THE_CONSTRAINT = 500
_FAILURES_TO_JUDGE_VARIETY = 200
_FINDINGS_TO_JUDGE_LABELS = 50


def warnings(store: CampaignStore) -> list[str]:
    """A sentence on each thing that makes a campaign's results doubtful, from its set-up and from its progress."""
    setup = store.setup()
    if setup is None:
        return store.setup_warnings()
    return _warnings(store, store.progress(), setup)


def advice(store: CampaignStore, progress: Progress, setup: Setup) -> list[str]:
    """The campaign's warnings, and then what to try if its search is not getting anywhere."""
    notes = _warnings(store, progress, setup)
    if setup.seeds:
        return notes + _search_advice(store, progress, setup)
    if _is_overdue_for_a_failure(progress):
        notes.append(
            f"No failure in {progress.inputs:,} inputs. Refine the images for more steps "
            "(--strategy fuzzgan:refine=40), or steer a generator towards this model, with a larger λ1."
        )
    return notes


def _warnings(store: CampaignStore, progress: Progress, setup: Setup) -> list[str]:
    notes = [*setup.warnings, *_input_advice(progress, setup), *_judging_advice(store, setup)]
    if not setup.seeds:
        notes += _generator_advice(store, progress, setup)
    return notes


def _judging_advice(store: CampaignStore, setup: Setup) -> list[str]:
    notes = []
    aftermath = Aftermath.of(store)
    if aftermath and aftermath.problem:
        notes.append(f"The findings could not be judged. {aftermath.problem}")
    if not setup.judged_later:
        return notes
    state = control.status(store).state
    waiting = 0 if state.active else store.counts().waiting
    if waiting:
        remedy = "Resume the run" if state.resumable else f"Judge the run (fuzzlens judge {store.id})"
        notes.append(f"The referee has yet to judge {plural(waiting, 'finding')}. {remedy} to have them counted.")
    return notes


def _input_advice(progress: Progress, setup: Setup) -> list[str]:
    notes = []
    if progress.non_finite:
        notes.append(
            f"The model gave NaN or infinity on {plural(progress.non_finite, 'input')}. These failures have no wrong "
            "class, so they are counted apart from the findings; the Live page shows the first."
        )
    if 0 < progress.batch_size < setup.batch_size:
        notes.append(f"Memory ran out, so batches were cut from {setup.batch_size:,} to {progress.batch_size:,}.")
    is_all_invalid = 0 < progress.inputs == progress.invalid
    is_mostly_invalid = progress.inputs >= _INPUTS_TO_JUDGE_THE_CONSTRAINT and progress.invalid > progress.inputs / 2
    if is_all_invalid or is_mostly_invalid:
        notes.append(
            f"{progress.invalid / progress.inputs:.0%} of the inputs break the constraint and count for nothing. "
            "Narrow the mutators' ranges, or loosen the constraint."
        )
    return notes


def _search_advice(store: CampaignStore, progress: Progress, setup: Setup) -> list[str]:
    notes = []
    inputs_since_gain = progress.inputs - progress.last_gain_inputs
    is_guide_measured = store.settings.guide.spelling in progress.coverage
    if is_guide_measured and inputs_since_gain >= STALL_INPUTS:
        stall = f"{store.settings.guide.spelling} has not risen for {inputs_since_gain:,} inputs"
        if setup.dead:
            stall += f" ({plural(len(setup.dead), 'dead neuron')} may hold it down)"
        notes.append(
            f"The search has stalled: {stall}. Try a finer guide such as kmnc:1000, more seeds, or other mutators."
        )
    if _is_overdue_for_a_failure(progress):
        note = f"No failure in {progress.inputs:,} inputs."
        closest_margin = store.state("tally")["tally/seeds/margin"].min()
        if closest_margin < math.inf:
            note += f" At its closest, the right class still led by {closest_margin:.2g} logits."
        notes.append(f"{note} Widen the mutators' ranges, or add PGD.")
    return notes


def _generator_advice(store: CampaignStore, progress: Progress, setup: Setup) -> list[str]:
    notes = []
    if progress.failures >= _FAILURES_TO_JUDGE_VARIETY and progress.findings < progress.failures / 4:
        notes.append(
            f"The generator repeats itself: {progress.failures:,} failures are only "
            f"{plural(progress.findings, 'image')} and their near-duplicates. It may have collapsed; see its quality "
            "on the Generator page."
        )
    counts = store.counts()
    judged = counts.confirmed + counts.doubtful
    if setup.referee and judged >= _FINDINGS_TO_JUDGE_LABELS and counts.confirmed < judged / 4:
        notes.append(
            "The referee doubts most findings, so the generator may not be drawing the class asked for. "
            "See its quality on the Generator page."
        )
    return notes


def _is_overdue_for_a_failure(progress: Progress) -> bool:
    return progress.inputs >= _INPUTS_TO_EXPECT_A_FAILURE and progress.failures == 0
