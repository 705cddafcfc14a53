"""The one way that profiles, weights, library entries and exports reach the disk."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from fuzzlens.errors import SettingsError
from fuzzlens.paths import atomic_write, write_whole
from fuzzlens.runs.api import run_of
from tests.runs.helpers import finished_repair_of, queued_campaign


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "not yet made"


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def test_the_old_file_stays_until_the_new_one_is_whole(folder):
    path = folder / "file"
    write_whole(path, b"old")
    with atomic_write(path) as file:
        file.write(b"new")
        file.flush()
        assert path.read_bytes() == b"old"
    assert path.read_bytes() == b"new"
    assert names_in(folder) == ["file"]


def test_an_interrupted_write_leaves_only_the_old_file(folder):
    def write_half():
        with atomic_write(folder / "file") as file:
            file.write(b"half")
            raise KeyboardInterrupt

    write_whole(folder / "file", b"old")
    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert (folder / "file").read_bytes() == b"old"
    assert names_in(folder) == ["file"]


def test_threads_that_write_in_one_folder_at_once_keep_their_own_content(folder):
    names = ["a", "b", "c", "d"]
    all_are_writing = threading.Barrier(len(names))

    def write(name):
        with atomic_write(folder / name) as file:
            file.write(name.encode())
            all_are_writing.wait(timeout=90)

    with ThreadPoolExecutor(len(names)) as threads:
        list(threads.map(write, names))
    assert [(folder / name).read_text() for name in names] == names
    assert names_in(folder) == names


def test_the_file_has_the_permissions_of_any_new_file(folder):
    write_whole(folder / "ours", b"")
    (folder / "plain").write_bytes(b"")
    assert (folder / "ours").stat().st_mode == (folder / "plain").stat().st_mode


def test_the_longest_name_that_a_file_may_have_can_be_written(folder):
    write_whole(folder / ("x" * 255), b"content")
    assert names_in(folder) == ["x" * 255]


def test_exported_weights_never_replace_a_file(folder):
    store = finished_repair_of(queued_campaign({"model": "lenet1"}, inputs=1))
    store.product.write_bytes(b"repaired")
    run_of(store).export(folder / "model.safetensors")
    store.product.write_bytes(b"repaired again")
    with pytest.raises(SettingsError, match="File exists"):
        run_of(store).export(folder / "model.safetensors")
    assert (folder / "model.safetensors").read_bytes() == b"repaired"
