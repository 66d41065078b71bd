import ast

import pytest

from delm_rlm.core.gate.quotes import find
from delm_rlm.llm import count_tokens
from delm_rlm.toolkits.documents import no_code
from delm_rlm.toolkits.documents.units import split, unit_size


@pytest.mark.parametrize(
    "text",
    [
        "One sentence follows another. " * 2000,
        "x" * 30_000,
        "Plain words here.\n" * 2000 + "没有空格的句子。" * 2000,
        "\n\n   \n# Title\n\n```\n" + "code line\n" * 3000 + "\n| a | b |\n|---|---|\n" + "| 1 | 2 |\n" * 900,
        "e" + "\u0301" * 9000,
    ],
    ids=["one line", "one word", "mixed scripts", "markup", "one grapheme"],
)
def test_units_fit_and_lose_nothing(text):
    units = split(text, 1000)
    assert "".join(units) == text
    assert max(map(count_tokens, units)) <= 1000
    assert len(units) <= 2 * count_tokens(text) / 1000 + 1


def test_units_begin_at_headings():
    text = "".join(f"# Part {n}\n\n" + "Some words on it.\n\n" * 120 for n in range(4))
    assert [unit.split("\n")[0] for unit in split(text, 1000)] == [f"# Part {n}" for n in range(4)]


def test_units_fit_the_window():
    assert [unit_size(window) for window in (4096, 8192, 400_000)] == [1000, 2500, 6000]


@pytest.mark.parametrize(
    ("quote", "found"),
    [
        ('said "it cost 25 million"', "said “it\ncost  25 million"),
        ("She said … that year", "She said “it\ncost  25 million” that year"),
        ("She said it cost ... it cost 25 million", "She said “it\ncost  25 million"),
        ("that year … She said", None),
        ("5 million", None),
        ("…", None),
    ],
)
def test_quotes_are_found_in_order_whatever_the_spaces_and_marks(quote, found):
    text = "😀 She said “it\ncost  25 million” that year."
    span = find(quote, text)
    assert (span and text[slice(*span)]) == found


@pytest.mark.parametrize(
    "code",
    ["print(context)", "x = 1", "print(unfold('u1').upper())", "llm_query('a')", "add_task('a', cell='1')"],
)
def test_a_run_without_code_refuses_code(code):
    with pytest.raises(ValueError, match="allows no code"):
        no_code.check(ast.parse(code))
