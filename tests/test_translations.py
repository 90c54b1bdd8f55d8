"""When one of these fails, run scripts/translations and translate what it lists."""

import polib
import pytest

from scripts.catalogues import files
from scripts.catalogues.marked import Message, marked_in
from scripts.catalogues.patterns import patterns_in
from scripts.catalogues.sources import DOMAINS


@pytest.mark.parametrize("domain", DOMAINS)
def test_all_that_the_source_says_is_translated(domain):
    assert list(files.faults(domain, files.extracted(domain))) == []


@pytest.mark.parametrize("domain", DOMAINS)
def test_the_compiled_catalogue_is_current(domain):
    assert files.path_of(domain, "mo").read_bytes() == files.stored(domain).to_binary()


@pytest.mark.parametrize(
    ("domain", "english", "chinese"),
    [
        ("django", "Slot", ""),
        ("django", "Slot %(number)d", "时段 %(count)d"),
        ("django", "Slot %(number)d", "时段 %(number)d 的 95%"),
        ("django", "{session} is confirmed", "已确认"),
        ("django", "Slot", "<b>时段</b>"),
        ("sentences", "Turn {0} of {1}", "第 {0} 轮"),
        ("sentences", "Turn {0}", "第 {0:typo} 轮"),
    ],
)
def test_a_missing_or_unfitting_translation_is_a_fault(domain, english, chinese):
    assert list(files.faults(domain, [polib.POEntry(msgid=english, msgstr=chinese)]))


def test_a_templates_marks_are_found(tmp_path):
    page = tmp_path / "page.html"
    page.write_text(
        """{% translate "It's" context "c" %} {{ a|default:_("None") }} Unmarked
        {% blocktranslate count n=1 %}One{% plural %}{{ n }} more{% endblocktranslate %}"""
    )
    expected = {Message("It's", context="c"), Message("None"), Message("One", "%(n)s more")}
    assert set(marked_in(page)) == expected


def test_each_wording_of_a_sentence_is_a_pattern(tmp_path):
    code = tmp_path / "code.py"
    code.write_text("""
def say(count, late):
    "Not said."
    logger.info("Nor this one")
    when = "late" if late else "early"
    return f"{counted(count, 'turn')} came {when}." + f" (tried {count + 1} times)"
""")
    expected = {"{0} turn(s) came late.", "{0} turn(s) came early.", "{0} (tried {1} times)"}
    assert set(patterns_in(code)) == expected
