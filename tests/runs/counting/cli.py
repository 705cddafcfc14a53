from fuzzlens.commands import foreground, options

from .api import CountSettings


@options.app.command()
@options.flags_of(CountSettings)
def count(flags: options.Flags, as_json: options.Json = False) -> None:
    """Count from one."""
    foreground.start(CountSettings.build(flags), as_json)
