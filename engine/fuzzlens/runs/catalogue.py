"""Making, listing and finding runs in the runs folder."""

import secrets
import time
from datetime import datetime
from pathlib import Path

from fuzzlens.errors import RunError
from fuzzlens.paths import home
from fuzzlens.records import State
from fuzzlens.runs import database
from fuzzlens.runs.store import RunStore
from fuzzlens.settings import CampaignSettings
from fuzzlens.settings.files import anchor_paths


def create_run(settings: CampaignSettings) -> RunStore:
    """A queued run with no worker yet. It appears in the list only once it is whole."""
    now = datetime.now().astimezone()
    # Milliseconds in hexadecimal make ids sort by age; the last two characters part two made at the same instant.
    run_id = f"{now:%Y%m%d-%H%M%S}-{now.microsecond // 1000:03x}{secrets.token_hex(1)}"
    draft = home() / "runs" / f".{run_id}"
    try:
        draft.mkdir(parents=True)
        database.create(draft)
        RunStore(draft).set_meta(
            kind="campaign",
            created=now.isoformat(),
            settings=anchor_paths(settings.plain(), Path.cwd()),
            status={"state": State.QUEUED, "reason": "Starting", "launched": time.time()},
        )
        return RunStore(draft.rename(draft.with_name(run_id)))
    except OSError as error:
        raise RunError(
            f"Cannot create a run in {draft.parent}: {error.strerror}. Set FUZZLENS_HOME to a writable folder."
        ) from None


def list_runs() -> list[RunStore]:
    """Newest first. A damaged run is listed too, and raises `RunError` when it is read."""
    folders = (path.parent for path in (home() / "runs").glob(f"[!.]*/{database.FILE}"))
    return [RunStore(folder) for folder in sorted(folders, reverse=True)]


def open_store(name: str) -> RunStore:
    """The run with this id, the only one whose id ends with it, or `latest`."""
    runs = list_runs()
    matches = runs[:1] if name == "latest" else [run for run in runs if name and run.id.endswith(name)]
    if len(matches) > 1:
        raise RunError(f"{len(matches)} runs end with {name!r}. Give the whole id; `fuzzlens runs` lists them.")
    if not matches:
        raise RunError(f"There is no run {name!r}. `fuzzlens runs` lists the ids.")
    return matches[0]
