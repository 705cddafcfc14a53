import pytest

import fuzzlens
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.errors import SettingsError
from fuzzlens.generators.settings import GeneratorSettings
from fuzzlens.runs import worker
from fuzzlens.runs.catalogue import create_run, list_runs
from fuzzlens.settings import bundled
from fuzzlens.study.settings import StudySettings

MISMATCHED = [
    CampaignSettings(model="vgg11-slim", data="mnist:test"),
    GeneratorSettings(model="lenet1", data="cifar10:train"),
    StudySettings(models=("lenet5", "cifar10-cnn"), data="mnist:test"),
]


def test_data_that_is_not_named_follows_the_model():
    assert CampaignSettings(model="vgg11-slim").data == "cifar10:test"
    assert GeneratorSettings(model="vgg11-slim").data == "cifar10:train"
    assert StudySettings(models=("cifar10-cnn",)).data == "cifar10:test"


@pytest.mark.parametrize("settings", MISMATCHED, ids=lambda settings: type(settings).__name__)
@pytest.mark.parametrize("start", [create_run, worker.check, lambda settings: worker.build(settings, print)])
def test_no_run_starts_on_data_of_another_task(settings, start):
    with pytest.raises(SettingsError, match="would mean nothing"):
        start(settings)
    assert list_runs() == []


@pytest.mark.parametrize("function", [fuzzlens.fuzz, fuzzlens.measure, fuzzlens.check])
def test_python_refuses_data_of_another_task(function):
    with pytest.raises(SettingsError, match="Choose cifar10:test or cifar10:train"):
        function("cifar10-cnn", "mnist:test")


@pytest.mark.parametrize("model", [*bundled.MODELS, "timm:resnet18"])
def test_exactly_the_data_that_is_offered_for_a_model_is_accepted(model):
    accepted = [data for data in bundled.DATA if bundled.mismatch(model, data) is None]
    assert accepted == list(bundled.data_for(model))
    assert bundled.mismatch(model, "my/folder") is None


@pytest.mark.parametrize(("field", "value"), [("referee", "mnist-referee"), ("profile_data", "mnist:train")])
def test_a_referee_or_a_profile_of_another_task_is_refused(field, value):
    with pytest.raises(SettingsError) as raised:
        fuzzlens.fuzz("vgg11-slim", "cifar10:test", inputs=1, **{field: value})
    assert raised.value.message.fields == [field]
