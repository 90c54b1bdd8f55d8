"""From YAML or JSON text to a document. Nothing here recurses or guesses a scalar's type."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

import yaml

from evals.engine import limits
from evals.engine.spec.document import TOO_DEEP, TOO_LARGE, Bare, Block, Items
from evals.engine.spec.problems import KeyPath, SpecError, refusal

_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}\n]|[^\s,:\[\]{}"]+')
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]")
_KNOWN_TAG = re.compile(r"tag:yaml\.org,2002:(str|int|float|bool|null|map|seq)")
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_MOST_MERGED = limits.SPEC_BYTES // 8


def read_document(text: str, *, source: str) -> Any:
    """JSON is tried first, because YAML refuses some of it, such as an escaped emoji."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if not text.lstrip().startswith("{"):
        return _read_yaml(text, source)
    try:
        return read_json(text, source=source)
    except SpecError as as_json:
        try:
            return _read_yaml(text, source)
        except SpecError:
            if re.match(r'\s*\{\s*"', text):
                raise as_json from None
            raise


def read_json(text: str, *, source: str, line: int = 1) -> Any:
    """`line` is the line of `source` on which `text` begins."""
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        raise refusal(source, line + error.lineno - 1, f"is not valid JSON: {error.msg}") from None
    except RecursionError:
        raise refusal(source, line, TOO_DEEP) from None
    tree = _Tree(source)
    for token in _JSON_TOKEN.findall(text):
        if token == "\n":
            line += 1
        elif token in "{[":
            tree.open(Block(line) if token == "{" else Items(line), line)
        elif token in "}]":
            tree.close()
        elif token[0] == '"':
            tree.add(json.loads(token) if "\\" in token else token[1:-1], line)
        elif token.endswith(("NaN", "Infinity")):
            tree.add(float(token), line)
        else:
            tree.add(None if token == "null" else Bare(token), line)
    return tree.root


def _read_yaml(text: str, source: str) -> Any:
    if found := _CONTROL.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise refusal(source, line, f"holds the control character U+{ord(found[0]):04X}")
    tree = _Tree(source)
    try:
        for event in yaml.parse(text, Loader=_LOADER):
            _take(tree, event)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, source) from None
    except (yaml.YAMLError, UnicodeError):
        raise refusal(source, None, "is not valid YAML") from None
    return tree.root


def _syntax_error(error: yaml.MarkedYAMLError, text: str, source: str) -> SpecError:
    """The line itself is left out: it may hold a key."""
    lines = text.split("\n")
    line = min(error.problem_mark.line + 1 if error.problem_mark else 1, len(lines))
    message = f"is not valid YAML: {error.problem}"
    if error.context and error.context_mark and error.context_mark.line + 1 < line:
        message += f" ({error.context} that began on line {error.context_mark.line + 1})"
    if "nesting depth" in message:  # the parser's own limit, which it meets while looking ahead
        message = TOO_DEEP
    elif re.match(r" *\t", lines[line - 1]):
        message += "; indent with spaces, not tabs"
    elif "escape" in message:
        message += "; put text that has a backslash in single quotes"
    elif "mapping values" in message:
        message += "; check the indentation, and put text that has “: ” in quotes"
    return refusal(source, line, message)


def _take(tree: "_Tree", event: Any) -> None:
    line = event.start_mark.line + 1
    tag = getattr(event, "tag", None)
    if tag and not _KNOWN_TAG.fullmatch(tag):
        raise tree.refusal(line, "YAML tags are not read; put text that begins with ! in quotes")
    if isinstance(event, yaml.ScalarEvent):
        quoted = event.style or (tag or "").endswith("str")
        value = event.value if quoted else Bare(event.value) if event.value else None
        tree.add(value, line, event.anchor)
    elif isinstance(event, yaml.CollectionStartEvent):
        is_mapping = isinstance(event, yaml.MappingStartEvent)
        tree.open(Block(line) if is_mapping else Items(line), line, event.anchor)
    elif isinstance(event, yaml.CollectionEndEvent):
        tree.close()
    elif isinstance(event, yaml.AliasEvent):
        if event.anchor not in tree.anchors:
            raise tree.refusal(
                line, "the alias names no finished anchor; put text that begins with * in quotes"
            )
        tree.add(tree.anchors[event.anchor], line)


@dataclass
class _Open:
    """A mapping or list that is still being filled."""

    value: Block | Items
    anchor: str | None
    step: str | int | None
    key: str | None = None
    merges: list[Any] = field(default_factory=list)


class _Tree:
    """Builds a document from the values of a file, in the order in which they are written."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.root: Any = None
        self.anchors: dict[str | None, Any] = {}
        self._stack: list[_Open] = []
        self._merged = 0

    def refusal(self, line: int | None, message: str, *last: str) -> SpecError:
        path: KeyPath = tuple(each.step for each in self._stack if each.step is not None)
        return refusal(self.source, line, message, (*path, *last)[:8])

    def open(self, value: Block | Items, line: int, anchor: str | None = None) -> None:
        if len(self._stack) >= limits.NESTING:
            raise self.refusal(line, TOO_DEEP)
        step = self.add(value, line)
        self._stack.append(_Open(value, anchor, step))

    def close(self) -> None:
        done = self._stack[-1]
        if isinstance(done.value, Block):
            for merge in done.merges:
                for other in merge if isinstance(merge, list) else [merge]:
                    self._merge(done.value, other)
        # Known only from here on, so that nothing can hold itself.
        self.anchors[done.anchor] = self._stack.pop().value

    def add(self, value: Any, line: int, anchor: str | None = None) -> str | int | None:
        """Returns the key or index that the value was put under."""
        self.anchors[anchor] = value
        if not self._stack:
            if self.root is not None and value is not None:
                raise self.refusal(line, "a second YAML document begins here; a spec is one")
            self.root = self.root if value is None else value
            return None
        top = self._stack[-1]
        if isinstance(top.value, Items):
            top.value.lines[len(top.value)] = line
            top.value.append(value)
            return len(top.value) - 1
        if top.key is None:
            top.key = self._new_key(top.value, value, line)
            return None
        key, top.key = top.key, None
        if isinstance(key, Bare) and key == "<<":
            top.merges.append(value)
        else:
            top.value[str(key)] = value
        return str(key)

    def _new_key(self, block: Block, key: Any, line: int) -> str:
        if not isinstance(key, str):
            raise self.refusal(line, "a key must be text; put text that begins with {{ in quotes")
        if key in block:
            raise self.refusal(line, f"is given twice, first on line {block.lines[key]}", key)
        block.lines[key] = line
        return key

    def _merge(self, block: Block, other: Any) -> None:
        if not isinstance(other, Block):
            raise self.refusal(block.lines["<<"], "only a mapping can be merged", "<<")
        self._merged += len(other) + 1
        if self._merged > _MOST_MERGED:
            raise self.refusal(block.lines["<<"], TOO_LARGE)
        for key in [key for key in other if key not in block]:
            block[key], block.lines[key] = other[key], other.lines[key]
