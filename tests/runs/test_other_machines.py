"""What differs on a busy machine, on a network disk and on Windows, as far as this machine can show it."""

import shlex
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from functools import partial
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace

import psutil
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fuzzlens import paths, text
from fuzzlens.errors import RunError
from fuzzlens.runs import cores, database, locks
from fuzzlens.runs.database import is_on_network
from tests.helpers import assert_same_results, fuzz, wait_for

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it acts on Linux only")


def idle_teams():
    return sum(thread.name == "idle team" for thread in threading.enumerate())


@on_linux
def test_threads_stop_spinning_only_while_other_programs_want_their_cores(monkeypatch):
    load = SimpleNamespace(cores=range(8), of_others=lambda: 4.0)
    monkeypatch.setattr(cores, "Load", lambda: load)
    monkeypatch.setattr(cores, "_torch_threads", lambda: 4)
    monkeypatch.setattr(cores, "_LOOK_SECONDS", 0.001)
    with cores.sharing_cores():
        load.of_others = lambda: 5.0
        wait_for(lambda: idle_teams() == 2, seconds=30)  # with the working one, 1 + 3 × 3 threads for 8 cores
        load.of_others = lambda: 4.0
        wait_for(lambda: idle_teams() == 0, seconds=30)
        load.of_others = lambda: 5.0
        wait_for(idle_teams, seconds=30)
    assert idle_teams() == 0


@on_linux
def test_the_load_counts_another_programs_work():
    load = cores.Load()
    subprocess.run([sys.executable, "-c", "sum(range(20_000_000))"], check=True)
    assert 0.5 < load.of_others() <= len(load.cores) + 0.1


def mount(monkeypatch, **file_systems):
    mounts = [SimpleNamespace(mountpoint=str(folder), fstype=kind) for kind, folder in file_systems.items()]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)


def test_the_innermost_mount_says_whether_a_folder_is_on_the_network(monkeypatch, tmp_path):
    mount(monkeypatch, xfs=tmp_path / "users" / "scratch", ext4=tmp_path.anchor, nfs4=tmp_path / "users")
    assert is_on_network(tmp_path / "users" / "runs")
    assert not is_on_network(tmp_path / "users" / "scratch" / "runs")
    assert not is_on_network(tmp_path / "users-too")


def journal_of(run):
    with closing(sqlite3.connect(run.store.folder / database.FILE)) as db:
        return db.execute("PRAGMA journal_mode").fetchone()[0]


def test_a_run_on_a_network_disk_needs_no_shared_memory_and_names_a_failed_lock(monkeypatch, home, digits_file):
    values = {"images": digits_file, "profile_data": digits_file, "inputs": 600}
    local = fuzz("lenet1", **values)
    mount(monkeypatch, nfs=home)
    remote = fuzz("lenet1", **values)
    assert journal_of(local) == "wal"
    assert journal_of(remote) == "delete"
    assert_same_results(remote, local)

    monkeypatch.setattr(database, "_BUSY_SECONDS", 0)
    with database.transaction(remote.store.folder, write=True), pytest.raises(RunError, match="network disk"):
        remote.store.set_meta(name="other")


def test_hosts_that_share_a_home_do_not_share_their_slots(monkeypatch):
    monkeypatch.setenv("FUZZLENS_SLOTS", "1")
    with locks.attempt(*locks.slot_locks()):
        monkeypatch.setattr("socket.gethostname", lambda: "other-node")
        with locks.attempt(*locks.slot_locks()) as is_free:
            assert is_free


def test_sqlite_is_given_no_host_for_a_unc_path(tmp_path):
    assert (
        database.uri_of(PureWindowsPath(r"\\server\share\a b\run.sqlite")) == "file:////server/share/a%20b/run.sqlite"
    )
    assert database.uri_of(PureWindowsPath(r"C:\runs\run.sqlite")) == "file:///C:/runs/run.sqlite"
    path = tmp_path / "50% ?#é.sqlite"
    with closing(sqlite3.connect(database.uri_of(Path(f"/{path}")), uri=True)) as db:
        db.execute("CREATE TABLE planted (x)")
    assert path.exists()


@given(st.lists(st.text("a '\"$\\;*\né")))
def test_a_posix_shell_reads_a_command_back(words):
    assert shlex.split(text.shell_command(words)) == words


@pytest.mark.parametrize(
    ("word", "quoted"),
    [
        (r"C:\models\best.pt", r"C:\models\best.pt"),
        ("C:\\My photos\\", '"C:\\My photos\\\\"'),
        ("it's", '"it\'s"'),
        ("cats&dogs=pet", '"cats&dogs=pet"'),
        ('5" nail', '"5"" nail"'),
        ("", '""'),
    ],
)
def test_windows_gets_double_quotes(monkeypatch, word, quoted):
    monkeypatch.setattr(text, "sys", SimpleNamespace(platform="win32"))
    assert text.shell_word(word) == quoted


def test_a_file_that_is_open_for_a_moment_is_replaced_all_the_same(monkeypatch, tmp_path):
    refusals = [PermissionError(13, "The file is being used by another process")] * 2
    replace = Path.replace

    def replace_as_on_windows(source, target):
        if refusals:
            raise refusals.pop()
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_as_on_windows)
    monkeypatch.setattr(paths, "_RENAME_TRIES", 3)
    paths.write_whole(tmp_path / "report.html", b"new")
    assert (tmp_path / "report.html").read_bytes() == b"new"


def test_a_run_takes_no_more_threads_than_a_containers_quota(monkeypatch, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(4)
    monkeypatch.setattr(cores, "usable_cores", lambda: 2)
    assert fuzz("lenet1", seeds=4, inputs=8, referee="none").store.setup().threads == 2
