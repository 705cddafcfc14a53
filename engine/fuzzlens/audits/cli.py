"""The `audit` command."""

from fuzzlens.audits.settings import AuditSettings
from fuzzlens.commands import foreground, options
from fuzzlens.commands.options import Flags, app, flags_of


@app.command()
@flags_of(AuditSettings, required=["model", "data"])
def audit(flags: Flags, as_json: options.Json = False) -> None:
    """Find out why a model fails: its mistakes, shortcuts, wrong labels, leaks and weak groups."""
    foreground.start(AuditSettings.build(flags), as_json)
