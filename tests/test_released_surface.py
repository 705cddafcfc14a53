"""Programs written against a released version keep working. `benchmarks/released_surface.py` records what it had."""

import inspect
import json
import warnings
from importlib import import_module

import pytest

from benchmarks import released_surface
from fuzzlens import deprecation, renamed
from fuzzlens.settings import files

RELEASED = json.loads(released_surface.FIXTURE.read_text())

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_every_command_keeps_its_flags(command):
    assert set(RELEASED["commands"][command]) <= set(released_surface.commands()[command])


def test_every_component_keeps_its_parameters_in_their_order():
    current = released_surface.components()
    for component, parameters in RELEASED["components"].items():
        assert current[component][: len(parameters)] == parameters


def test_every_preset_keeps_its_name():
    assert set(RELEASED["presets"]) <= set(files.preset_names())


def has_member(owner, name):
    """Whether instances of the class have it, as far as the class and its source can tell."""
    if hasattr(owner, name):
        return True
    for base in owner.__mro__:
        if name in getattr(base, "__annotations__", {}):
            return True
        if base.__module__.startswith("fuzzlens") and f"self.{name}" in inspect.getsource(base):
            return True
    return False


def require_parameters(function, released):
    """A call that suited the released parameters, by position or by keyword, suits the function."""
    is_wrapped = hasattr(function, "__wrapped__")  # as it must be, to take an old keyword
    new_names = deprecation.renamed_arguments(function.__module__) if is_wrapped else {}
    positional, _, keyword_only = (part.split() for part in released.partition("*"))
    current = [name for name in inspect.signature(function).parameters if name not in ("self", "cls")]
    assert current[: len(positional)] == [new_names.get(name, name) for name in positional], function
    assert {new_names.get(name, name) for name in keyword_only} <= set(current), function


@pytest.mark.parametrize("module_name", RELEASED["python"])
def test_every_public_name_still_imports_with_its_members_and_parameters(module_name):
    module = import_module(module_name)
    for path, parameters in RELEASED["python"][module_name].items():
        name, _, member = path.partition(".")
        found = getattr(module, name)
        if member:
            assert has_member(found, member), path
            current_name = renamed.ATTRIBUTES.get(f"{found.__module__}:{found.__name__}", {}).get(member, member)
            assert has_member(found, current_name.partition(".")[0]), path
            found = getattr(found, current_name, None)
        # Users reach a command by its flags, which are checked above.
        is_command = module_name.startswith("fuzzlens.cli.") and "as_json" in parameters
        if parameters and callable(found) and not is_command:
            require_parameters(found, parameters)


def test_an_old_name_is_the_new_object_and_warns_its_caller():
    from fuzzlens.campaign.recorder import FindingRecorder

    with pytest.warns(DeprecationWarning, match="is now fuzzlens.campaign.recorder.FindingRecorder") as caught:
        from fuzzlens.campaign.ledger import Ledger
    assert Ledger is FindingRecorder
    assert caught[0].filename == __file__


def test_old_attributes_and_keywords_work_and_warn():
    from fuzzlens.models.devices import BatchLimit
    from fuzzlens.text import join_truncated

    limit = BatchLimit("a model")
    with pytest.warns(DeprecationWarning, match="is now BatchLimit.size"):
        limit.most = 8
    assert limit.size == 8
    with pytest.warns(DeprecationWarning, match="is now limit"):
        assert join_truncated(["a", "b", "c"], most=1) == "a and 2 more"


@pytest.mark.parametrize(("module", "name"), [("fuzzlens.strategies", "Workbench"), ("fuzzlens.studio", "Studio")])
def test_a_star_import_brings_the_old_names(module, name):
    namespace = {}
    exec(f"from {module} import *", namespace)
    assert inspect.isclass(namespace[name])


def test_a_name_that_never_existed_is_an_ordinary_error():
    with warnings.catch_warnings(action="error"), pytest.raises(ImportError, match="Ledgers"):
        from fuzzlens.campaign.ledger import Ledgers  # noqa: F401
