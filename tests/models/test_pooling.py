"""The quicker max pooling, against PyTorch's own."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.profiler import profile

from fuzzlens.data import load_data
from fuzzlens.models import Classifier, load_network
from fuzzlens.models.pixels import to_device, to_unit
from fuzzlens.models.pooling import QuickPooling

CPU = torch.device("cpu")


@given(
    channels=st.sampled_from([1, 6, 12, 16]),
    sides=st.tuples(st.integers(30, 33), st.integers(30, 33)),
    layout=st.sampled_from([torch.contiguous_format, torch.channels_last]),
    kernel=st.sampled_from([2, (2, 2), (2, 1), 3]),
    options=st.sampled_from([{}, {"stride": 2}, {"stride": 1}, {"ceil_mode": True}, {"dilation": 2}]),
)
def test_it_gives_the_values_and_the_layout_of_pytorch(channels, sides, layout, kernel, options):
    maps = torch.randn(40, channels, *sides, generator=torch.Generator().manual_seed(0))
    maps[0, 0, 1, 1] = torch.nan
    maps[1] = -torch.inf
    maps = maps.contiguous(memory_format=layout)
    with QuickPooling():
        ours = F.max_pool2d(maps, kernel, **options)
    theirs = F.max_pool2d(maps, kernel, **options)
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0, equal_nan=True)
    assert ours.is_contiguous(memory_format=layout)


@pytest.mark.parametrize("layers", ["weighted", "deepxplore"])
def test_a_reading_takes_the_quicker_way_and_has_the_same_neurons_as_one_with_a_gradient(layers):
    sample = load_data("mnist:test").images[:256]
    model = Classifier(load_network("lenet1"), sample, CPU, layers)
    images = to_device(sample, CPU)
    with profile() as calls:
        quick = model.read(images)
    plain = model.probe(to_unit(images).requires_grad_())
    assert "aten::max_pool2d" not in {call.name for call in calls.events()}
    assert torch.equal(quick.logits, plain.logits)
    assert torch.equal(quick.neurons, plain.neurons)
