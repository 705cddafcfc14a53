"""Where nothing can be written, healthy runs still list, open and export, and a change is refused with its cause."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

import fuzzlens
from fuzzlens.campaign import export
from fuzzlens.campaign.selection import Selection
from fuzzlens.errors import RunError
from fuzzlens.records import RunState
from fuzzlens.runs import control, database
from fuzzlens.runs.catalogue import list_runs, open_store
from fuzzlens.runs.deletion import delete_run
from fuzzlens.runs.store import Store
from tests.runs.helpers import connect, unpack_released_runs

resource = pytest.importorskip("resource")
NOBODY = 65534


@pytest.fixture
def home(monkeypatch):
    """A FUZZLENS_HOME that any user can enter, unlike pytest's folders."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        monkeypatch.setenv("FUZZLENS_HOME", folder)
        yield Path(folder)


@contextmanager
def read_only(home):
    paths = list(home.rglob("*"))
    for path in paths:
        path.chmod(0o555)
    is_root = os.getuid() == 0
    if is_root:  # whom permissions do not bind
        os.setresuid(NOBODY, NOBODY, 0)
    try:
        yield
    finally:
        if is_root:
            os.setresuid(0, 0, 0)
        for path in paths:
            path.chmod(0o755)


@contextmanager
def full(home):
    """No file can grow, which is all that a full disk means to a program."""
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))


def everything_about(run_id):
    store = open_store(run_id)
    states = [control.status(store).state for store in list_runs()]
    exports = [export.export_bytes(store, kind, Selection()) for kind in ("csv", "html")]
    return states, fuzzlens.open_run(run_id).summary, exports


@pytest.mark.parametrize("disk", [read_only, full])
def test_runs_read_the_same_and_a_review_is_refused(home, disk):
    run = fuzzlens.open_run(unpack_released_runs(home)["summary"]["run"])
    finding_id = run.findings.id[1]
    before = everything_about(run.id)
    with disk(home):
        during = everything_about(run.id)
        with pytest.raises(RunError, match=r"is read-only|Free some disk space"):
            run.review(finding_id, real=False)
    assert during == before
    assert everything_about(run.id) == before


@pytest.mark.parametrize("disk", [read_only, full])
def test_a_run_of_an_older_format_is_read_where_it_cannot_be_migrated(home, disk):
    run_id = unpack_released_runs(home)["summary"]["run"]
    with disk(home):
        during = everything_about(run_id)
    with connect(Store(home / "runs" / run_id)) as db:
        assert db.execute("PRAGMA user_version").fetchone()[0] == 1
    assert during == everything_about(run_id)


@pytest.mark.parametrize("disk", [read_only, full])
def test_the_last_commits_of_a_killed_worker_are_read_too(home, disk):
    source = open_store(unpack_released_runs(home)["summary"]["run"])
    with connect(source) as db:
        db.execute("SELECT * FROM meta")  # while this connection is open, a commit stays in the log
        source.mark(RunState.RUNNING)
        shutil.copytree(source.folder, home / "runs" / "killed", ignore=shutil.ignore_patterns("*-shm"))
    assert (home / "runs" / "killed" / f"{database.FILE}-wal").stat().st_size > 0
    with disk(home):
        state = control.status(open_store("killed")).state
    assert state == RunState.INTERRUPTED


def test_on_a_read_only_disk_each_change_names_the_cause(home):
    unpack_released_runs(home)
    paused = next(store for store in list_runs() if control.status(store).state == RunState.PAUSED)
    with read_only(home):
        for change in (control.stop, control.requeue, delete_run):
            with pytest.raises(RunError, match=r"can be written to|is read-only"):
                change(paused)
    assert control.status(paused).state == RunState.PAUSED
