"""The pages with a model that gives only answers, and with a user's own mutator."""

import shutil

import pytest

from fuzzlens import library
from fuzzlens.models import load_network
from fuzzlens.runs import worker
from fuzzlens.runs.deletion import delete_entry
from fuzzlens.settings.mutators import MutatorSettings
from pages.models import add_model
from tests.dashboard.helpers import click, component_data, health_check, labelled, markup, open_page, rerun, said
from tests.helpers import FIXTURES, fuzz
from tests.models.exports import to_onnx

pytestmark = pytest.mark.usefixtures("forget_components")


def test_an_onnx_file_goes_through_the_library_live_and_the_inspector(tmp_path):
    path = to_onnx(load_network("lenet1").module, tmp_path / "shipped.onnx")
    no_names = add_model._UploadOrText(None, "")
    form = add_model._ModelForm("", [], path, no_names, name="", size="", normalise=None, others={})
    entry = add_model._save(form)
    assert (entry.name, entry.values) == ("shipped", {"model": path})
    assert "is an ONNX graph" in markup(health_check(entry.source, "mnist:test"))

    run = fuzz(entry.source, strategy="survey", seeds=30, inputs=1500)
    assert "this model has no neurons" in said(open_page("live", run=run.id).caption)
    assert "Occlusion" in said(open_page("gallery", tab="heat", finding="1").caption)
    assert "no neurons" in said(open_page("gallery", tab="neurons", finding="1").info)
    assert "This lesson needs neurons" in said(open_page("learn", model=entry.source, view="criteria").error)
    (network,) = component_data(open_page("learn", model=entry.source), "network")
    assert (network["scene"]["layers"], network["scene"]["answers"]["seed"][0]["tone"]) == ([], "right")
    assert component_data(open_page("gallery", finding="1", tab="boundary"), "network")[0]["boundary"]["answers"]


def test_a_mutator_from_the_library_is_previewed_offered_and_outlives_its_entry(tmp_path, launched, forget_components):
    file = shutil.copy(FIXTURES / "own_components.py", tmp_path / "mine.py")
    app = open_page("models", view="mutators")
    labelled(app.text_input, "Or its path").set_value(str(file))
    assert "mine.py has grain, upside_down, blur" in said(click(app, "Add mutator").error)
    assert library.entries("mutator") == []
    labelled(app.text_input, "Function").set_value("grain")
    click(app, "Add mutator")
    assert markup(open_page("models", view="mutators")).count("<img") == 6
    (entry,) = library.entries("mutator")

    forget_components()
    app = open_page("campaign")
    assert "grain" not in MutatorSettings.members  # its file is run only once it is ticked
    app.pills(key="form0.mutators").set_value([f"{file}:grain"])
    assert f"--plugin {file}:grain" in rerun(app).code[0].value

    app = open_page("scorecard", model="lenet5", data="mnist:test")
    labelled(app.multiselect, "Conditions").set_value([f"{file}:grain"])
    labelled(app.number_input, "Images").set_value(20)
    click(app, "Start scorecard")
    delete_entry(entry)
    forget_components()
    worker.work(launched[0])
    forget_components()
    assert "Grain" in said(open_page("scorecard", run=launched[0].id, cell="grain:5").subheader)


def test_two_functions_of_one_name_are_refused_beside_the_form(tmp_path):
    chosen = []
    for name in ("one", "other"):
        chosen.append(f"{shutil.copy(FIXTURES / 'own_components.py', tmp_path / f'{name}.py')}:grain")
        with library.draft("mutator", "grain") as entry:
            entry.values["mutator"] = chosen[-1]
    app = open_page("campaign")
    app.pills(key="form0.mutators").set_value(chosen)
    assert "grain" in said(rerun(app).error)
    assert labelled(app.button, "Start campaign").disabled


def test_a_classroom_has_no_tab_for_mutators(in_classroom):
    assert "Your mutators" not in [tab.label for tab in open_page("models").tabs]
