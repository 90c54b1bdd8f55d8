"""The strings that Python files and templates mark for translation."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from django.utils.translation.template import templatize

# Each function, and what its leading arguments are.
_FUNCTIONS = {
    "_": ("text",),
    "gettext": ("text",),
    "gettext_noop": ("text",),
    "ngettext": ("text", "plural"),
    "pgettext": ("context", "text"),
    "npgettext": ("context", "text", "plural"),
}
_LITERAL = r"""u?(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_CALL = re.compile(rf"(_|n?p?gettext)\(({_LITERAL}(?:, *{_LITERAL})*)")


class Message(NamedTuple):
    text: str
    plural: str = ""
    context: str = ""

    @property
    def key(self) -> str:
        """As gettext looks it up."""
        return f"{self.context}\x04{self.text}" if self.context else self.text


def marks(call: ast.Call) -> tuple[str, ...]:
    """Empty unless it calls a function of the gettext family."""
    return _FUNCTIONS.get(getattr(call.func, "id", "").removesuffix("_lazy"), ())


def marked_in(path: Path) -> Iterator[Message]:
    source = path.read_text(encoding="utf-8")
    if path.suffix == ".html":
        # Django blanks out all of a template but its marks, which it writes as calls.
        source = "\n".join(f"{name}({texts})" for name, texts in _CALL.findall(templatize(source)))
    elif "gettext" not in source:
        return
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Call) and (names := marks(node)):
            values = [getattr(each, "value", None) for each in node.args[: len(names)]]
            if values and all(isinstance(value, str) for value in values):
                yield Message(**dict(zip(names, values, strict=True)))
