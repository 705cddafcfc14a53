"""Answers in reduced precision are those of float32, and the attempt is given up where it does not pay."""

import time

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import fuzzlens
from fuzzlens.models import quick_answers
from fuzzlens.models.devices import answering_batch_size
from fuzzlens.models.outputs import predicted_classes
from fuzzlens.models.quick_answers import QuickAnswers
from tests.scorecards.helpers import stored_answers

CPU = torch.device("cpu")


class Table:
    """Logits by lookup, with an error in reduced precision. It has a clock of its own, so no test rests on timing."""

    def __init__(self, error, cost=0.5, seed=0, images=4000):
        generator = torch.Generator().manual_seed(seed)
        self.exact = 3 * torch.randn(images, 10, generator=generator)
        self.rough = self.exact + error * torch.randn(images, 10, generator=generator)
        self.cost = cost
        self.seconds = 0.0

    def __call__(self, images):
        is_reduced = torch.is_autocast_enabled("cpu")
        self.seconds += len(images) * (self.cost if is_reduced else 1)
        return (self.rough if is_reduced else self.exact)[images.flatten()]


def read_all(table, setting="auto", batch=20):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(quick_answers, "quick_precision", lambda device: "bfloat16")
        patch.setattr(time, "perf_counter", lambda: table.seconds)
        reader = QuickAnswers(table, CPU, setting)
        numbers = torch.arange(len(table.exact)).view(-1, 1, 1, 1)
        return torch.cat([reader.classes(part, 30) for part in numbers.split(batch)]), reader


@given(st.floats(0.001, 0.05), st.integers(0, 100), st.integers(5, 200))
def test_close_calls_are_read_again_and_time_is_saved(error, seed, batch):
    table = Table(error, seed=seed)
    classes, reader = read_all(table, batch=batch)
    assert torch.equal(classes, table.exact.argmax(1))
    assert reader.precision == "bfloat16"
    assert table.seconds < 0.9 * len(classes)


def test_the_rough_answers_alone_would_be_wrong():
    table = Table(0.05)
    assert (table.rough.argmax(1) != table.exact.argmax(1)).sum() > 20


@pytest.mark.parametrize(("error", "cost"), [(0.01, 1.5), (0.01, 0.95), (1.0, 0.5)])
def test_it_gives_up_where_it_is_no_faster_or_too_rough(error, cost):
    table = Table(error, cost)
    classes, reader = read_all(table)
    assert torch.equal(classes, table.exact.argmax(1))
    assert reader.precision == "float32"
    assert table.seconds < 1.06 * len(classes)


def test_a_precision_that_was_named_is_kept_although_it_is_slower():
    assert read_all(Table(0.01, cost=2), "bfloat16")[1].precision == "bfloat16"


def test_a_checked_sample_ends_it_when_the_model_starts_to_err():
    table = Table(0.01)
    table.rough[1000:] = table.rough[1000:].roll(1, dims=1)
    classes, reader = read_all(table)
    assert reader.precision == "float32"
    assert torch.equal(classes[1061:], table.exact.argmax(1)[1061:])


def test_an_overflow_is_read_again_and_nan_stays_no_answer():
    table = Table(0.01)
    table.rough[500:510, 3] = torch.inf
    table.rough[600] = table.exact[600] = torch.nan
    classes, _ = read_all(table)
    assert torch.equal(classes, predicted_classes(table.exact))
    assert classes[600] == 10


def test_a_model_that_refuses_reduced_precision_is_read_in_float32():
    table = Table(0.01)
    table.rough = None
    classes, reader = read_all(table)
    assert torch.equal(classes, table.exact.argmax(1))
    assert reader.precision == "float32"


def test_a_scorecard_in_bfloat16_has_the_answers_of_float32():
    options = {"conditions": ["gaussian_noise", "fog"], "images": 100, "device": "cpu", "batch_size": 50}
    rough, exact = (
        fuzzlens.scorecard("lenet1", "mnist:test", precision=precision, **options)
        for precision in ("bfloat16", "float32")
    )
    assert (stored_answers(rough.store).predictions == stored_answers(exact.store).predictions).all()
    assert rough.clean == exact.clean


def test_a_gpus_batches_follow_its_free_memory(monkeypatch):
    def size_with(gigabytes):
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (gigabytes * 2**30, 80 * 2**30))
        return answering_batch_size((3, 224, 224), torch.device("cuda"))

    assert [size_with(gigabytes) for gigabytes in (0, 2, 8, 80)] == [8, 8, 32, 256]
