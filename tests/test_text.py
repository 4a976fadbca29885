from hypothesis import given
from hypothesis import strategies as st

from squid_bot.text import fenced, one_line, printable


def test_terminal_commands_are_removed():
    assert printable("a\x1b[2Jb\x1b]0;title\x07c\rd\u202ee") == "abcde"


@given(st.text())
def test_one_line_is_one_line(text):
    assert len(one_line(text).splitlines()) <= 1


@given(st.text(alphabet="`\n a\x00"))
def test_no_text_closes_its_fence(text):
    first, *inside, last = fenced(text).split("\n")
    assert first == f"{last}text"
    assert not any(last in line for line in inside)
