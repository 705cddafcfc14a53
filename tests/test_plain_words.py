"""What the command line and the reports say is plain text, and is about what the user asked for."""

import json
import re
from pathlib import Path

import pytest

import fuzzlens
from fuzzlens import library
from fuzzlens.campaign.lineages import change_sentence, strength_of
from fuzzlens.errors import SettingsError
from fuzzlens.records import Mutation
from fuzzlens.settings.files import parse_toml
from fuzzlens.views import terminal
from fuzzlens.views.view import Table
from tests.helpers import cli, digit_folders, fuzz
from tests.runs.helpers import invoke

ESCAPES = "\x1b]0;owned\x07\x9b2J\r"


@pytest.mark.parametrize("content", ["", "\ufeff", "# only a comment\r\n\r\n"])
def test_an_empty_settings_file_is_refused(content, tmp_path):
    (tmp_path / "empty.toml").write_text(content, encoding="utf-8")
    for command in ("run", "study"):
        with pytest.raises(SettingsError, match="no settings"):
            invoke(command, tmp_path / "empty.toml")


@pytest.mark.parametrize("words", [["saved.toml"], ["--mutator", "mine.py:haze"]])
def test_a_pointer_in_place_of_a_file_is_called_that(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(words[-1].removesuffix(":haze")).write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(SettingsError, match="git lfs pull"):
        invoke("run", *words)


@pytest.mark.parametrize("line", ["seeds = {}", "seeds = 0x{}", "[budget]\ninputs = -{}", "mutators = [{{a = 0o{}}}]"])
def test_a_number_of_thousands_of_digits_is_refused(line):
    with pytest.raises(SettingsError, match="more than 64 bits"):
        parse_toml(line.format("7" * 5000).encode(), "long.toml")


@pytest.mark.parametrize("flag", ["--seeds", "--inputs", "--random-seed", "--first-label", "--mutator=rotate:angle="])
def test_so_long_a_number_is_refused_in_a_flag_too(flag):
    with pytest.raises(SettingsError):
        invoke("run", f"{flag}{'' if '=' in flag else '='}{'7' * 5000}")


@pytest.mark.slow
def test_no_name_reaches_the_terminal_with_its_control_characters(tmp_path, mnist):
    names = json.dumps([f"{digit}{ESCAPES}x" for digit in range(10)])
    data = digit_folders(tmp_path / "digits", mnist, count=20)
    Path(data, "3", f"bad{ESCAPES}.png").touch()
    own = ("--model", "lenet1", "--data", data, "--classes", names, "--name", f"run{ESCAPES}")
    results = [
        invoke("run", *own, "--referee", "none", "--inputs", 200),
        invoke("check", *own[:6]),
        invoke("runs"),
        cli("scorecard", "--data", f"./missing{ESCAPES}"),
    ]
    for result in results:
        assert "\\x1b]0;owned" in result.stdout + result.stderr
        assert not re.search("[\x1b\x07\x9b\r]", result.stdout + result.stderr)


def test_a_mutator_of_the_library_can_be_named(tmp_path, forget_components):
    (tmp_path / "mine.py").write_text("def haze(image, severity):\n    return image * (1 - severity / 6)\n")
    with library.draft("mutator", "Morning haze") as entry:
        entry.values["mutator"] = f"{tmp_path / 'mine.py'}:haze"
    invoke("run", "--mutator", "library:Morning haze:severity=2", "--inputs", 10, "--seeds", 5, "--referee", "none")
    assert [mutator.spelling for mutator in fuzzlens.open_run("latest").settings.mutators] == ["haze:severity=2"]
    assert fuzzlens.scorecard("lenet1", "mnist:test", conditions=entry.source, images=2).settings.conditions == (
        "haze",
    )
    with pytest.raises(SettingsError, match="Unknown library mutator"):
        invoke("run", "--mutator", "library:fog")


def test_a_repair_lists_every_condition_and_counts_no_steps_that_were_not_asked_for():
    card = fuzzlens.scorecard("lenet1", "mnist:test", conditions="fog", images=2)
    conditions = [word for name in ("fog", "snow", "rotate") for word in ("--condition", name)]
    result = invoke("repair", card.id, *conditions, "--steps", 3, "--images", 4)
    assert re.search(r"Trained on +fog:.* snow:.* rotate:", result.stdout)
    assert re.search(r"Finished\. It took \d+ s\.", result.stdout)
    assert not re.search(r"(?m) 0%", result.stderr)
    assert result.stderr.count("Finished 100%") == 1


def test_a_weakness_quotes_no_cap_of_an_attack_that_seeks_the_least_change():
    run = fuzz("lenet1", mutators=["fmn:steps=5:eps=0.1", "rotate"], inputs=400, seeds=20, referee="none")
    sentences = run.weaknesses.sentence[run.weaknesses.needs.str.contains("fmn")]
    assert sentences.str.contains("L2 distance").any()
    assert not sentences.str.contains(r"eps|\(\)").any()
    for attack in ("fmn", "deepfool", "cw"):  # as one of two changes
        assert strength_of(Mutation(attack, {"eps": 0.19}, 0)) == ""
    assert strength_of(Mutation("apgd", {"eps": 0.19}, 0)) == "eps 0.19"


def dimmed(image):
    return image * 0.05


@pytest.mark.parametrize(
    ("mutators", "ending"),
    [
        (["defocus_blur:severity=5"], "All of that comes from defocus blur."),
        ([dimmed], "All of that comes from dimmed."),
        (["rotate:angle=70"], "All of that comes from a turn."),
        (["pgd"], None),
    ],
)
def test_the_inspector_says_what_changed_the_pixels(mutators, ending, forget_components):
    run = fuzz("lenet1", mutators=mutators, inputs=200, referee="none")
    finding = next(run.store.findings.select())
    seed = run.store.seed(finding.seed_id)
    sentence = change_sentence(finding, seed)
    assert sentence.startswith(f"Against the seed, {(finding.image != seed.image).sum()} values changed")
    assert sentence.endswith(ending or f"L2 {finding.l2:.2f}.")


@pytest.mark.parametrize("long_column", [0, 1])
def test_a_table_that_is_too_wide_cuts_nothing_short(long_column, capsys):
    names = ["kmnc:1000", "kmnc:1000"]
    names[long_column] = "q" * 200
    terminal.print_block(Table(("strategy", "criterion", "value"), [(*names, "12.5 ± 3.1")], text_columns=2))
    printed = capsys.readouterr().out
    assert printed.count("q") == 200
    for text in ("strategy", "criterion", "kmnc:1000", "12.5 ± 3.1"):
        assert text in printed
