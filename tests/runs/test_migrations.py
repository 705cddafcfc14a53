"""A stored run follows the format as it grows. The migrations here are made up, to come after the real ones."""

import os
import signal
import sqlite3
from contextlib import ExitStack

import pytest

import fuzzlens
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.errors import RunError
from fuzzlens.runs import database, schema, worker
from fuzzlens.runs.catalogue import create_run, open_store
from tests import forks
from tests.helpers import assert_same_results
from tests.runs.helpers import connect, exit_code, finished, forked, queued_campaign, unpack_released_runs


def add_notes(db):
    db.execute("CREATE TABLE notes (text TEXT)")
    db.execute("INSERT INTO notes (text) VALUES ('first')")


def add_second_note(db):
    db.execute("INSERT INTO notes (text) VALUES ('second')")


def stored_format(store):
    with connect(store) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def notes(store):
    with connect(store) as db:
        return [text for (text,) in db.execute("SELECT text FROM notes")]


def contents(store):
    with connect(store) as db:
        return list(db.iterdump())


@pytest.fixture
def old_run():
    return create_run(CampaignSettings(name="Old"))


@pytest.fixture
def migrations(old_run, monkeypatch):
    """The list of migrations, to add to now that `old_run` is stored."""
    monkeypatch.setattr(schema, "MIGRATIONS", list(schema.MIGRATIONS))
    return schema.MIGRATIONS


def test_opening_an_old_run_applies_the_missing_migrations_in_order_and_once(old_run, migrations):
    migrations += [add_notes, add_second_note]
    assert open_store(old_run.id).settings.name == "Old"
    assert open_store(old_run.id).settings.name == "Old"
    assert notes(old_run) == ["first", "second"]
    assert stored_format(old_run) == database.FORMAT_VERSION + 2


def test_a_new_run_has_the_latest_format(migrations):
    migrations.append(add_notes)
    store = create_run(CampaignSettings())
    assert notes(store) == ["first"]
    assert stored_format(store) == database.FORMAT_VERSION + 1


def die_halfway(db):
    db.execute("PRAGMA cache_size = 1")  # so that the changes reach the disk before they are committed
    db.execute("DELETE FROM meta")
    db.execute("INSERT INTO notes (text) VALUES (?)", ("half" * 100_000,))
    os.kill(os.getpid(), signal.SIGKILL)


def open_after_adding(new_migrations, store):
    schema.MIGRATIONS.extend(new_migrations)
    assert store.meta("settings")["name"] == "Old"


def test_a_kill_in_the_middle_undoes_that_migration_and_keeps_those_before(old_run, migrations):
    with forked(open_after_adding, [add_notes, die_halfway], old_run) as process:
        assert exit_code(process) == -signal.SIGKILL
    assert (old_run.folder / f"{database.FILE}-wal").stat().st_size > 100_000
    assert stored_format(old_run) == database.FORMAT_VERSION + 1
    assert notes(old_run) == ["first"]
    migrations += [add_notes, add_second_note]
    assert open_store(old_run.id).settings.name == "Old"
    assert notes(old_run) == ["first", "second"]


def open_together(store, all_have_looked):
    """Open a run, but ask for the write lock only once every process has seen the old format."""
    read_format = schema.stored_format

    def read_format_and_wait(db):
        schema.stored_format = read_format
        found = read_format(db)
        all_have_looked.wait(timeout=200)
        return found

    schema.stored_format = read_format_and_wait
    open_after_adding([add_notes, add_second_note], store)


def test_processes_that_open_a_run_at_once_migrate_it_once(old_run):
    all_have_looked = forks.CONTEXT.Barrier(3)
    with ExitStack() as stack:
        processes = [stack.enter_context(forked(open_together, old_run, all_have_looked)) for _ in range(3)]
        assert [exit_code(process) for process in processes] == [0, 0, 0]
    assert notes(old_run) == ["first", "second"]


def fail_halfway(db):
    db.execute("DELETE FROM meta")
    raise sqlite3.OperationalError("database or disk is full")


def commit_halfway(db):
    db.execute("DELETE FROM meta")
    db.executescript("CREATE TABLE notes (text TEXT);")


@pytest.mark.parametrize("migration", [fail_halfway, commit_halfway])
def test_a_migration_that_fails_changes_nothing_and_says_so(old_run, migrations, migration):
    before = contents(old_run)
    migrations.append(migration)
    with pytest.raises(RunError, match="Nothing is lost"):
        old_run.meta("settings")
    assert contents(old_run) == before
    assert stored_format(old_run) == database.FORMAT_VERSION


@pytest.mark.parametrize("content", [b"", b"not a database" * 99])
def test_a_damaged_file_is_called_damaged_and_is_not_migrated(old_run, migrations, content):
    (old_run.folder / database.FILE).write_bytes(content)
    migrations.append(add_notes)
    with pytest.raises(RunError, match="If it is damaged"):
        old_run.meta("settings")


def add_a_column_to_every_table(db):
    for (table,) in db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall():
        db.execute(f"ALTER TABLE {table} ADD COLUMN added TEXT")


def test_a_released_run_reads_the_same_with_more_columns(home, migrations):
    released = fuzzlens.open_run(unpack_released_runs(home)["summary"]["run"]).summary
    migrations.append(add_a_column_to_every_table)
    run = fuzzlens.open_run(released["run"])
    assert run.summary == released
    assert len(run.findings) == released["findings"]
    assert len(run.seeds) == released["seeds"]
    run.review(run.findings.id[0], None)
    assert run.findings.review.isna().all()


def test_a_campaign_stores_the_same_results_with_more_columns(small, migrations):
    narrow = queued_campaign(small, inputs=320)
    worker.work(narrow)
    migrations.append(add_a_column_to_every_table)
    wide = finished(narrow.settings)
    assert_same_results(fuzzlens.open_run(wide.id), fuzzlens.open_run(narrow.id))
