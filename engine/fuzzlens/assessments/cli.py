"""The `assess` command."""

from pathlib import Path
from typing import Annotated

import typer

from fuzzlens.assessments.settings import AssessmentSettings
from fuzzlens.commands import foreground, options
from fuzzlens.commands.options import Flags, app, flags_of
from fuzzlens.errors import SettingsError
from fuzzlens.runs.saving import expand_home

_REPORT_HELP = "Where the report goes. By default, assessment-RUN.html in this folder."


@app.command()
@flags_of(AssessmentSettings, required=["model", "data"])
def assess(
    flags: Flags,
    report_path: Annotated[Path | None, typer.Option("--report", metavar="FILE.html", help=_REPORT_HELP)] = None,
    as_json: options.Json = False,
) -> None:
    """Check, audit, score and survey a model, and write one report. Start here."""
    settings = AssessmentSettings.build(flags)
    if report_path:
        _require_usable(report_path)
    folder = Path.cwd()
    chosen = folder / expand_home(report_path) if report_path else None
    foreground.start(settings, as_json, report=lambda run: chosen or folder / f"assessment-{run}.html")


def _require_usable(path: Path) -> None:
    """Refuse now what would otherwise be refused minutes later."""
    if path.suffix.lower() != ".html":
        raise SettingsError(f"Cannot write the report to {path.name!r}. End the name with .html.")
    if not expand_home(path).parent.is_dir():
        raise SettingsError(f"Cannot write the report to {path}: there is no folder {path.parent}. Make it first.")
