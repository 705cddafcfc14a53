"""What a campaign shows to a user's limit on findings, as `--max-findings` asks."""

from fuzzlens.campaign.results import seed_efforts
from fuzzlens.campaign.selection import Selection
from fuzzlens.campaign.sentences import headline
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.loading.scope import Scope
from fuzzlens.messages import Fix, Message
from fuzzlens.records import USELESS_REFEREE, Progress, Setup
from fuzzlens.runs import gate, pins
from fuzzlens.runs.gate import Evidence, NothingTested
from fuzzlens.text import plural
from fuzzlens.views.junit import GateCheck


def checks(store: CampaignStore, limit: int) -> list[GateCheck]:
    """The findings that count and the non-finite outputs must together be within `limit`."""
    return gate.of_run(store, lambda: _evidence(store, limit))


def _evidence(store: CampaignStore, limit: int) -> Evidence:
    progress = store.progress()
    setup = store.require_setup()
    if not progress.inputs:
        raise NothingTested("the campaign tried no input. Give it a budget.")
    if progress.invalid == progress.inputs:
        raise NothingTested("every input broke the constraint. Narrow the mutators' ranges, or loosen the constraint.")
    fuzzed = [row["label"] for row in seed_efforts(store) if row["closest_margin"] is not None]
    return Evidence(
        checks=[_check_findings(store, progress, limit)],
        scope=pins.scope_of(store) if setup.seeds else Scope(),  # a generator does without the data's images
        classes=fuzzed,
        more_classes=Fix("if the model gets some of them right, give more seeds and a larger budget", "seeds"),
        answers={seed.prediction for seed in store.seeds()} or pins.probed_classes(store, "model"),
        why_it_could_not_fail=_why_it_could_not_fail(store, progress, setup, len(fuzzed), limit),
    )


def _check_findings(store: CampaignStore, progress: Progress, limit: int) -> GateCheck:
    """A finding with no verdict may be real, so a campaign does not pass by leaving it without one."""
    counts = store.counts()
    found = headline(counts, counts.refereed)
    if progress.non_finite:
        found += f" and {plural(progress.non_finite, 'non-finite output')}"
    counted = counts.counted + progress.non_finite
    undecided = counts.waiting + counts.unchecked if counts.refereed else 0
    if counted > limit:
        text = f"{found}: more than the {limit:,} allowed."
    elif counted + undecided > limit:
        advice = "Finish judging them (fuzzlens judge)" if counts.waiting else "Choose a referee for their classes"
        text = (
            f"{found} and {undecided:,} with no verdict: that may be more than the {limit:,} allowed. "
            f"{advice}, or review them yourself."
        )
    else:
        text = f"{found} from {plural(progress.inputs, 'input')}: within the {limit:,} allowed."
    return GateCheck.of("campaign", "findings", text, has_failed=counted + undecided > limit)


def _why_it_could_not_fail(
    store: CampaignStore, progress: Progress, setup: Setup, fuzzed: int, limit: int
) -> str | None:
    if USELESS_REFEREE in setup.warnings:
        is_all_reviewed = progress.findings > 0 and store.findings.count(Selection(reviewed=False)) == 0
        if not is_all_reviewed:
            return Message(
                "the referee does not recognise even the unchanged images, and so would confirm no failure.",
                Fix("choose a referee trained on this data"),
                Fix("none", "referee", "none"),
            )
    if setup.wrong_seeds > setup.seeds:
        return (
            f"the model gets {setup.wrong_seeds:,} of {setup.wrong_seeds + setup.seeds:,} seeds wrong unchanged, and "
            "those are not fuzzed. `fuzzlens check` looks for the cause."
        )
    if not store.state("tally").get("tally/has_changed_a_seed", True):
        return "no mutator changed any image. Widen their ranges."
    most = progress.inputs - progress.invalid
    if setup.seeds:  # each seed gives one finding for each wrong class, or for each of those and each mutator
        kinds = len(setup.operators) if store.settings.distinct == "mutator" else 1
        most = min(most, fuzzed * (setup.classes - 1) * kinds)
    if most <= limit:
        return Message(
            f"this campaign could have made at most {plural(most, 'finding')}, and {limit:,} are allowed.",
            Fix("lower the limit", "max_findings"),
            Fix("give more seeds and a larger budget", "seeds"),
        )
    return None
