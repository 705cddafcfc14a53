"""Packing a user's models, components and data for a study's workers. A cluster's have none of the user's files."""

import pickle
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from fuzzlens import importing, library
from fuzzlens.campaign.search.inputs import open_tested
from fuzzlens.campaign.search.referee_data import data_to_learn_from, given_data
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.data import ImageSet
from fuzzlens.data.image_set import Stream
from fuzzlens.errors import ModelError, SettingsError, describe
from fuzzlens.loading.model_under_test import ModelUnderTest
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.models import Network
from fuzzlens.models.loading import ModelSpec
from fuzzlens.settings import bundled
from fuzzlens.settings.model_options import split_weights
from fuzzlens.settings.plugins import split_file


def pack(settings: CampaignSettings) -> bytes:
    """A pickled `InMemoryInputs` with the model under test, whatever else is not bundled, and the user's model code."""
    on_cpu = settings.model_copy(update={"device": "cpu"})
    tested = open_tested(on_cpu, InMemoryInputs(), settings.tracked)
    referee = ModelSpec.of_referee(settings)
    supplied = InMemoryInputs(
        model=tested.model.network,
        data=_data_to_send(tested.data),
        profile_data=_data_to_send(tested.profile_data),
        referee=_network_to_send(referee) if referee else None,
        peers=tuple(_network_to_send(ModelSpec.beside_model(settings, source)) for source in settings.peer_sources),
        referee_data=_referee_data_to_send(settings, tested),
    )
    sources = [settings.model, *settings.peer_sources]
    if referee:
        sources.append(referee.source)
    with _pickling_by_value(_model_files(sources)):
        try:
            return cloudpickle.dumps(supplied)
        except Exception as error:
            raise ModelError(
                f"Cannot send {settings.model} to the cluster ({describe(error)}). Run the study without a scheduler."
            ) from error


def pack_settings(settings: CampaignSettings) -> bytes:
    """A cell's pickled settings, with the code of any mutator, criterion or strategy that is the user's own."""
    files = {Path(str(split_file(plugin)[0])) for plugin in settings.plugins}
    # An installed package goes by its name, since everything beside it would otherwise go too.
    installed = [Path(sysconfig.get_path(kind)) for kind in ("purelib", "platlib")] + [Path(site.getusersitepackages())]
    with _pickling_by_value({file for file in files if not any(map(file.is_relative_to, installed))}):
        try:
            return cloudpickle.dumps(settings)
        except Exception as error:
            raise SettingsError(
                f"Cannot send your own components to the study's workers ({describe(error)}). "
                "Keep open files, locks and connections out of them."
            ) from error


def unpack_settings(packed: bytes) -> CampaignSettings:
    """The settings that `pack_settings` gave. The user's components then work in this process too."""
    settings: CampaignSettings = pickle.loads(packed)
    for member in settings.components():
        member.members[member.name] = member
        if member.implementation:
            member.implementation.registry[member] = member.implementation
    return settings


def settings_for_worker(settings: CampaignSettings, device: str) -> CampaignSettings:
    """A cell's settings without those that `pack` has applied already, and that may name the user's files."""
    applied = ("weights", "weights_entry", "referee_weights", "referee_weights_entry", "classes")
    changes: dict[str, Any] = {"device": device, **dict.fromkeys(applied)}
    if settings.learns_referee:
        changes["referee_data"] = "the images that were sent"
    if settings.data not in bundled.DATA:  # it is sent with its labels mapped
        changes["mapping"] = ()
    return settings.model_copy(update=changes)


def _network_to_send(spec: ModelSpec) -> Network | None:
    """The network, or None for a bundled one with its own weights, which every worker has."""
    if spec.source in bundled.MODELS and not spec.options.get("weights"):
        return None
    return spec.load_network()


def _referee_data_to_send(settings: CampaignSettings, tested: ModelUnderTest) -> ImageSet | None:
    if not settings.learns_referee:
        return _data_to_send(given_data(settings, tested, InMemoryInputs()))
    sample = data_to_learn_from(settings, tested, InMemoryInputs()).images
    return replace(sample, images=sample.images[:])


def _data_to_send(data: ImageSet | None) -> ImageSet | None:
    """The set with its images in memory, or None for a bundled one, which every worker has."""
    if data is None or data.name in bundled.DATA:
        return None
    if isinstance(data.images, Stream):
        return replace(data, images=data.images.in_memory())
    return data


def _model_files(sources: Sequence[str]) -> set[Path]:
    """The Python files of those models that are given as `file.py:callable`, directly or in the library."""
    files = set()
    for source in sources:
        architecture, _ = split_weights(source)
        entry = library.find("model", architecture)
        builder = entry.settings["model"] if entry else architecture
        if ".py:" in builder:
            file, _, _ = builder.rpartition(":")
            files.add(Path(file).absolute())
    return files


@contextmanager
def _pickling_by_value(model_files: set[Path]) -> Iterator[None]:
    """In this block, pickle the code, and not just the names, of these files and of what they import from nearby."""
    modules = [module for name, module in list(sys.modules.items()) if _is_model_code(name, module, model_files)]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _is_model_code(name: str, module: Any, model_files: set[Path]) -> bool:
    """Whether an entry of `sys.modules` is one of the files, a module beside one, or part of a package beside one."""
    if not isinstance(module, ModuleType) or module.__name__ != name or name.startswith("fuzzlens"):
        return False
    origin = vars(module).get("__file__")  # not `getattr`, which would set off a lazy module's import
    if not isinstance(origin, str):
        return False
    if name.startswith(importing.PRIVATE_PACKAGE):
        return True
    roots = [root for file in model_files for root in importing.import_roots(file)]
    return any(importing.is_under(name, Path(origin), root) for root in roots)
