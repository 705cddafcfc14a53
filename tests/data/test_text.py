import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from fuzzlens.text import decode


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@given(text=st.text("a1,;\n é½€→✓猫я🐈", max_size=12))
@example(text="½ € \n")
@example(text="# coding: cp1252\né")
def test_unicode_comes_back_however_short_or_odd(encoding, text):
    assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize("text", ["é", "chât", "½,\n", "1;œuf", "5 €", "“a” – b", "Größe\n"])
def test_short_windows_1252_comes_back(text):
    assert decode(text.encode("cp1252")) == text


def test_utf_16_may_be_big_endian():
    assert decode("\ufeffchât".encode("utf-16-be")) == "chât"


def test_a_byte_of_no_known_encoding_spoils_nothing_else():
    assert decode(b"a.png,cat,\x81").startswith("a.png,cat,")


def test_every_line_end_becomes_a_newline():
    assert decode(b"a\r\nb\rc\n") == "a\nb\nc\n"
