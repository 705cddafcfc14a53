"""`fuzzlens judge`: a referee's verdicts on the findings of a run that is over."""

import sys
from typing import Annotated

import typer

from fuzzlens.cli import foreground, options, terminal
from fuzzlens.cli.exit_codes import ExitCode
from fuzzlens.cli.options import Text, setting
from fuzzlens.errors import RunError
from fuzzlens.runs import CampaignStore, open_store, verdicts
from fuzzlens.settings import CampaignSettings


def judge(
    context: typer.Context,
    run: options.RunName,
    referee: Annotated[
        Text,
        typer.Option(
            metavar="learn|M",
            help="A referee to judge every finding afresh. By default the run's own judges those that still wait, "
            "and a run that has none gets a learnt one.",
        ),
    ] = None,
    referee_data: Annotated[Text, setting("referee_data", "D")] = None,
    referee_images: Annotated[Text, setting("referee_images", "N")] = None,
    referee_backbone: Annotated[Text, setting("referee_backbone", "NAME|FOLDER")] = None,
    referee_confidence: Annotated[Text, setting("referee_confidence", "SHARE")] = None,
    referee_weights: options.RefereeWeights = None,
    referee_weights_entry: Annotated[Text, setting("referee_weights_entry", "KEY")] = None,
    referee_size: Annotated[Text, setting("referee_size", "N|HxW")] = None,
    referee_normalise: Annotated[Text, setting("referee_normalise", "NAME|MEAN/STD")] = None,
    referee_output: Annotated[Text, setting("referee_output", "INDEX|KEY")] = None,
    max_findings: options.MaxFindings = None,
    as_json: options.Json = False,
) -> None:
    """Have a referee judge the findings of a finished or stopped campaign. Your own reviews are kept."""
    store = open_store(run, CampaignStore)
    aftermath = verdicts.plan(store, options.given(context.params, CampaignSettings))
    if aftermath is None:
        print(f"Run {store.id} has no finding that waits for a verdict.", file=sys.stderr)
        foreground.print_and_exit(store, ExitCode.OK, as_json, max_findings)
    if verdicts.needs_objects(store, aftermath):
        raise RunError(
            f"Run {store.id} tests objects that live in a Python program. Judge it there, with "
            f"fuzzlens.open_run({store.id!r}).judge(model, images, labels)."
        )
    # The referee is made ready first, so that one that cannot be had leaves the run as it is.
    with terminal.progress_bar() as bar:
        from fuzzlens.campaign.judging import Judging
        from fuzzlens.campaign.model_under_test import InMemoryInputs

        job = Judging.prepare(store, aftermath, InMemoryInputs(), bar)
    verdicts.begin(store, aftermath)
    foreground.print_and_exit(store, foreground.work(store, job), as_json, max_findings)
