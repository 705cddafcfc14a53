"""The `assess` command."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from fuzzlens.assessments import report
from fuzzlens.cli import foreground, options
from fuzzlens.cli.options import Text
from fuzzlens.errors import FuzzLensError, SettingsError
from fuzzlens.export.destination import expand_home
from fuzzlens.runs import AssessmentStore, Store
from fuzzlens.settings.assessment import AssessmentSettings

_setting = partial(options.setting, owner=AssessmentSettings)
_REPORT_HELP = "Where the report goes. By default, assessment-RUN.html in this folder."


@options.with_model_and_data_flags
def assess(
    context: typer.Context,
    model: Annotated[str, _setting("model", "M")],
    data: Annotated[str, _setting("data", "D")],
    referee: Annotated[Text, _setting("referee", "M|learn|none")] = None,
    referee_confidence: Annotated[Text, _setting("referee_confidence", "SHARE")] = None,
    images: Annotated[Text, _setting("images", "N")] = None,
    seconds: Annotated[Text, _setting("seconds", "N")] = None,
    report_path: Annotated[Path | None, typer.Option("--report", metavar="FILE.html", help=_REPORT_HELP)] = None,
    random_seed: options.RandomSeed = None,
    device: options.Device = None,
    name: options.Name = None,
    as_json: options.Json = False,
) -> None:
    """Check a model's health, measure its scorecard, survey its weaknesses, and write one report. Start here."""
    settings = AssessmentSettings.build(options.given(context.params, AssessmentSettings))
    if report_path:
        _require_usable(report_path)
    foreground.start(settings, as_json, on_end=partial(_write_report, report_path))


def _require_usable(path: Path) -> None:
    """Refuse now what would otherwise be refused minutes later."""
    if path.suffix.lower() != ".html":
        raise SettingsError(f"Cannot write the report to {path.name!r}. End the name with .html.")
    if not expand_home(path).parent.is_dir():
        raise SettingsError(f"Cannot write the report to {path}: there is no folder {path.parent}. Make it first.")


def _write_report(path: Path | None, store: Store) -> None:
    assert isinstance(store, AssessmentStore)
    path = path or Path(f"assessment-{store.id}.html")
    try:
        report.export(store, path)
    except FuzzLensError as error:  # the results are stored, and are still to be printed
        print(f"No report was written. {error}", file=sys.stderr)
    else:
        print(f"Wrote {path}.", file=sys.stderr)
