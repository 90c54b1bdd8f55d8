"""The .po files that translators edit, and the .mo files that the product reads."""

import re
from collections.abc import Iterator
from pathlib import Path

import polib

from evals.sentences import GAP
from scripts.catalogues.marked import Message
from scripts.catalogues.sources import DOMAINS, ROOT

LOCALE = "zh_Hans"

# No dates and no places in the source, so that a file changes only when its words do.
_METADATA = {
    "Language": LOCALE,
    "MIME-Version": "1.0",
    "Content-Type": "text/plain; charset=UTF-8",
    "Content-Transfer-Encoding": "8bit",
    "Plural-Forms": "nplurals=1; plural=0;",
}
_HEADERS = {
    "django": "The admin and alerts, translated by a model. Compile with scripts/translations.",
    "sentences": "What the engine and the gate say, translated by a model. evals/sentences.py\n"
    "explains the gaps. A pattern that staff never see has itself as its translation.\n"
    "Compile with scripts/translations.",
}
_PLACEHOLDERS = {
    "django": re.compile(r"(%(?:\(\w+\))?[sd%]|%|\{\w*\}|</?\w+)"),
    "sentences": GAP,
}


def path_of(domain: str, suffix: str = "po") -> Path:
    return ROOT / "agenteval" / "locale" / LOCALE / "LC_MESSAGES" / f"{domain}.{suffix}"


def stored(domain: str) -> polib.POFile:
    path = path_of(domain)
    return polib.pofile(str(path), wrapwidth=0) if path.exists() else polib.POFile()


def translation_of(entry: polib.POEntry) -> str:
    return str(entry.msgstr or entry.msgstr_plural.get(0, ""))


def message_of(entry: polib.POEntry) -> Message:
    return Message(entry.msgid, entry.msgid_plural, entry.msgctxt or "")


def extracted(domain: str) -> polib.POFile:
    """What the source asks for now, with the translations that exist."""
    known = {message_of(entry).key: translation_of(entry) for entry in stored(domain)}
    catalogue = polib.POFile(wrapwidth=0)
    catalogue.header, catalogue.metadata = _HEADERS[domain], _METADATA
    # Sorted, so that of a string with and without a plural the former is kept.
    for message in {each.key: each for each in sorted(DOMAINS[domain](LOCALE))}.values():
        said = known.get(message.key, "")
        forms = {"msgstr_plural": {0: said}} if message.plural else {"msgstr": said}
        names = {"msgid_plural": message.plural, "msgctxt": message.context or None}
        catalogue.append(polib.POEntry(msgid=message.text, **names, **forms))
    return catalogue


def save(domain: str, catalogue: polib.POFile) -> None:
    path_of(domain).parent.mkdir(parents=True, exist_ok=True)
    catalogue.save(str(path_of(domain)), newline="\n")
    path_of(domain, "mo").write_bytes(catalogue.to_binary())


def faults(domain: str, catalogue: polib.POFile) -> Iterator[str]:
    def find(text: str) -> set[str]:
        return {found[1] for found in _PLACEHOLDERS[domain].finditer(text)} - {"%%"}

    for entry in catalogue:
        if not (said := translation_of(entry)):
            yield f"{domain}.po has no translation of: {entry.msgid}"
        elif find(said) != find(entry.msgid_plural or entry.msgid):
            yield f"{domain}.po has other placeholders in the translation of: {entry.msgid}"
