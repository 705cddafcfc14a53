import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fuzzlens.campaign import presets as campaign_presets
from fuzzlens.campaign.cli import settings_from
from fuzzlens.campaign.presets import load_campaign
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.errors import SettingsError
from fuzzlens.settings import files
from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.settings.numbers import Range, in_levels
from fuzzlens.study.settings import StudySettings
from tests.helpers import command_line


def drawn(low, high):
    number = st.floats(low, high)
    ranges = st.tuples(number, number).map(lambda ends: {"low": min(ends), "high": max(ends)})
    return number | st.lists(number, min_size=1, max_size=3) | ranges


MUTATORS = st.one_of(
    st.fixed_dictionaries({"name": st.just("rotate"), "angle": drawn(-360, 360)}),
    st.fixed_dictionaries(
        {"name": st.just("pgd"), "eps": drawn(0.01, 1), "steps": st.sampled_from([3, "1..9", "2,4"])}
    ),
    st.just({"name": "blur"}),
)
SETTINGS = st.fixed_dictionaries(
    {},
    optional={
        "name": st.text(st.characters(exclude_categories=["Cs"]), max_size=20),
        "model": st.sampled_from(["lenet1", "my models/net.py:build", r"C:\net.py:build"]),
        "data": st.sampled_from(["mnist:train", "it's mine.npz"]),
        "mutators": st.lists(MUTATORS, min_size=1, unique_by=lambda mutator: mutator["name"]),
        "strategy": st.sampled_from(["random", "deephunter:selection=deeptest:keep=1"]),
        "constraint": st.sampled_from(["none", "linf:8/255", "alpha-beta:beta=0.5"]),
        "guide": st.sampled_from(["nc:0.25", "kmnc:10:sigma=0.5", "nbc:corners=both"]),
        "criteria": st.lists(st.sampled_from(["snac:1", "tknp:2", "nc:2:values=raw"]), max_size=3),
        "budget": st.sampled_from([{"seconds": 1.5}, {"inputs": 0}, {"passes": 9, "coverage": 0.5}]),
        "batch_size": st.integers(1, 99),
        "counted": st.sampled_from(["valid", "failures"]),
        "referee_confidence": st.floats(0.5, 1),
    },
).map(CampaignSettings.build)


@given(SETTINGS)
def test_settings_survive_toml(settings):
    assert CampaignSettings.build(files.parse_toml(files.to_toml(settings).encode(), "file")) == settings


@given(SETTINGS)
def test_the_command_shown_gives_the_same_settings(settings):
    run = command_line().commands["run"]
    context = run.make_context("run", shlex.split(settings.command())[2:])
    given = {key: list(value) if isinstance(value, tuple) else value for key, value in context.params.items()}
    flags = {key: value for key, value in given.items() if value not in (None, []) and key != "as_json"}
    assert settings_from(None, flags) == settings


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"mutators": []}, "No mutator"),
        ({"mutators": ["rotat"]}, "'rotat'. Did you mean 'rotate'"),
        ({"mutators": ["blur", "blur"]}, "blur is given twice"),
        ({"mutators": ["rotate:angel=3"]}, "'angel'. Did you mean 'angle'"),
        ({"mutators": ["rotate:angle=9..1"]}, "runs backwards"),
        ({"mutators": [{"name": "rotate", "angle": []}]}, "list is empty"),
        ({"mutators": [{"angle": 3}]}, "Give its name"),
        ({"mutators": ["pgd:eps=8"]}, "write 8/255"),
        ({"mutators": ["pgd:eps=0.001"]}, "less than one grey level"),
        ({"mutators": ["pgd:steps=1.5"]}, "whole number"),
        ({"mutators": ["fgsm:eps=0.1:alpha=0.2"]}, "Lower alpha"),
        ({"constraint": "linf:0.001"}, "less than one grey level"),
        ({"guide": "kmnc:0"}, "kmnc k = '0'.*between 1 and"),
        ({"guide": "tknc:0"}, "tknc k = '0'"),
        ({"guide": "nc:nan"}, "must be a number"),
        ({"guide": "nc:1.5"}, "between 0 and 1"),
        ({"guide": "tknc:1:2"}, "Cannot place '2'"),
        ({"guide": "tknp", "budget": {"coverage": 0.5}}, "is a count"),
        ({"strategy": "afl"}, "Unknown strategy 'afl'.*adaptive, deephunter"),
        ({"seeds": 0}, "seeds = 0"),
        ({"seeds": True}, "must be a number"),
        ({"seed": 1}, "Did you mean 'seeds'"),
        ({"device": "tpu"}, "'tpu'.*'cuda'"),
        ({"budget": {}}, "no limit"),
        ({"budget": {"inputs": -1}}, "budget inputs = -1"),
        ({"budget": {"input": 5}}, "Did you mean 'inputs'"),
        ({"budget": 5}, r"\[budget\]"),
    ],
)
def test_impossible_settings_get_one_message_with_cause_and_remedy(values, words):
    with pytest.raises(SettingsError, match=words) as caught:
        CampaignSettings.build(values)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("spelling", ["nc:0.5", "kmnc:1000", "nbc", "snac", "tknc:3", "nbc:0.5:corners=both", "tknp:1"])
def test_a_criterion_keeps_its_spelling(spelling):
    assert CriterionSettings.parse(spelling).spelling == spelling


def test_a_parameter_is_a_value_a_list_or_a_range():
    angles = [MutatorSettings.parse(f"rotate:angle={text}").angle for text in ("5", "5,-10", "-5..7.5")]
    assert angles == [5, (5, -10), Range(-5, 7.5)]


def test_pixel_distances_have_one_unit_and_two_spellings():
    assert in_levels(MutatorSettings.parse("fgsm:eps=8/255").eps) == "0.0314 (8/255)"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(encoding, newline):
    text = 'name = "Café"\n[budget]\ninputs = 5\n'.replace("\n", newline)
    assert files.parse_toml(text.encode(encoding), "file") == {"name": "Café", "budget": {"inputs": 5}}


@pytest.mark.parametrize(
    ("content", "words"), [(b"a = ", "not valid TOML"), (b" " * 1_000_001, "over 1 MB")], ids=["syntax", "size"]
)
def test_a_bad_file_is_refused(content, words):
    with pytest.raises(SettingsError, match=words):
        files.parse_toml(content, "file")


def test_a_files_paths_start_from_its_own_folder(tmp_path):
    (tmp_path / "net.py").touch()
    (tmp_path / "a.toml").write_text('model = "net.py:build"\ndata = "mnist:test"')
    assert load_campaign(str(tmp_path / "a.toml")).model == f"{tmp_path / 'net.py'}:build"


def test_a_budget_flag_replaces_the_whole_budget():
    assert settings_from("mnist-deephunter", {"seconds": "3"}).plain()["budget"] == {"seconds": 3}


def test_the_baseline_preset_differs_only_in_its_strategy():
    guided, unguided = (load_campaign(name).plain() for name in ("mnist-deephunter", "mnist-random"))
    assert {key for key in guided if guided[key] != unguided[key]} == {"name", "strategy"}


def test_every_preset_has_a_description_and_a_picture():
    presets = campaign_presets.presets()
    assert presets[0].name == "mnist-survey"
    for preset in presets:
        assert preset.description.endswith((".", "?"))
        assert preset.picture.is_file()


def test_the_default_mutators_are_the_released_ones_in_their_order():
    released = ["contrast", "brightness", "blur", "noise", "translate", "scale", "shear", "rotate"]
    assert [mutator.name for mutator in CampaignSettings().mutators] == released
    assert [mutator.name for mutator in StudySettings().mutators] == released


def test_stored_components_that_are_unknown_keep_their_names_and_values():
    stored = CampaignSettings().plain() | {
        "mutators": [{"name": "blur", "radius": 1}, {"name": "swirl", "turns": {"low": 1, "high": 2}}],
        "guide": "entropy:3",
        "strategy": {"name": "anneal", "steps": [1, 2]},
    }
    settings = CampaignSettings.from_stored(stored)
    assert settings.plain() == stored
    assert settings.unknown_components == ["strategy anneal", "mutator swirl", "criterion entropy"]
    flags = "--strategy anneal:steps=1,2 --mutator blur:radius=1 --mutator swirl:turns=1..2 --guide entropy:3"
    assert flags in settings.command()
    assert "swirl" not in MutatorSettings.members
    with pytest.raises(SettingsError, match="the mutator swirl and the criterion entropy, which this process"):
        settings.require_known_components()
    with pytest.raises(SettingsError, match="Unknown strategy 'anneal'"):
        CampaignSettings.build(stored)


@pytest.mark.parametrize(
    "values",
    [{"mapping": ["cats=0", "cats =1"]}, {"guide": "kmnc:10:k=20"}, {"mutators": ["rotate:angle=5:angle=50"]}],
)
def test_two_values_for_one_key_are_refused(values):
    with pytest.raises(SettingsError, match="twice"):
        CampaignSettings.build(values)


def test_a_stored_run_keeps_the_last_class_of_a_repeated_label():
    assert CampaignSettings.from_stored({"mapping": ["cats=0", "dogs=2", "cats=1"]}).mapping == ("cats=1", "dogs=2")
