import pytest

from evals.engine.text import counted, folded, printable, shortened, storable_json


def test_what_a_database_refuses_is_replaced_at_any_depth():
    assert storable_json({"a\x00": ["\ud800😀", 1, None]}) == {"a\ufffd": ["\ufffd😀", 1, None]}


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\x1b[2Jgone", "\\x1b[2Jgone"),
        ("a\rb", "a\\rb"),
        ("a\u202eb", "a\\u202eb"),
        ("a\n  ::error::x", "a\n  : :error::x"),
        ("see ##[group]", "see ## [group]"),
        ("天气\r\n\tstd::map", "天气\n\tstd::map"),
    ],
)
def test_printed_text_gives_no_orders(text, shown):
    assert printable(text) == shown


def test_folding_joins_case_and_form_and_keeps_every_script():
    assert folded("ＳＴＲＡßE Cafe\u0301") == folded("strasse café")
    assert folded("天气") == "天气"


def test_text_is_shortened_only_past_the_limit():
    assert (shortened("abc", 3), shortened("abcd", 3)) == ("abc", "ab…")


def test_counting():
    assert [counted(n, "turn") for n in (0, 1, 1000)] == ["0 turns", "1 turn", "1,000 turns"]
