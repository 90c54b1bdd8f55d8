"""The checks under a case's "Verification Method" heading."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from audits.gate.cases.fields import KEY_LINE, Fields, InvalidCase
from audits.gate.files.outline import Fence, Line, with_fences
from audits.gate.methods.base import Check
from audits.gate.methods.table import METHOD_KEYS, build_check, is_method, method_name

_SHELLS = {"bash", "sh", "shell", "zsh", "console"}
_DATA = {"", "yaml", "yml", "text", "txt"}
_COMMAND_METHODS = {"command-check", "behavior-check"}
_CHECK_KEY = re.compile("(?:target|pattern|command):")
_LABEL = re.compile(r"[\s*`_\d.)]*([a-z]+([-_ ])check)\b(.*)", re.IGNORECASE)


@dataclass
class _Group:
    """A method's name and the fences below it. The first group has no name of its own."""

    method: str
    line: int
    fences: list[Fence] = field(default_factory=list)


def read_blocks(section: Iterable[Line], *, default_method: str) -> list[Check]:
    groups = [_Group(default_method, 0)]
    for item in with_fences(section):
        if isinstance(item, Fence):
            groups[-1].fences.append(item)
        elif method := _label(item):
            # "Command check:" under the heading "command-check" says the same thing twice.
            if groups[-1].method == method and not groups[-1].fences and item.kind == "text":
                continue
            groups.append(_Group(method, item.number))
    return [check for group in groups for check in _checks_of(group)]


def _label(line: Line) -> str | None:
    found = _LABEL.fullmatch(line.title or line.text) if line.kind != "comment" else None
    if found is None:
        return None
    method = method_name(found[1])
    if line.kind == "heading":
        return method if is_method(method) or found[2] != " " else None
    return method if is_method(method) and not found[3].strip(" *`_:：") else None


def _checks_of(group: _Group) -> list[Check]:
    keyed = [fence for fence in group.fences if _holds_keys(fence)]
    scripts = [fence for fence in group.fences if fence.language in _SHELLS]
    if scripts and group.method in _COMMAND_METHODS:
        # Beside a script, plain text such as `Result: ok` is a sample of its output.
        keyed = [fence for fence in keyed if fence.language not in ("text", "txt")]
    if keyed:
        checks = [_keyed_check(fence, group) for fence in keyed]
        checks[0].warnings += tuple(
            f"the script on line {fence.line} is not run; put `### command-check` above it"
            for fence in scripts
            if fence not in keyed
        )
        return checks
    scripts = scripts or [fence for fence in group.fences[:1] if not fence.language]
    if scripts and group.method in _COMMAND_METHODS:
        return [_script_check(fence, group.method) for fence in scripts]
    if group.method == "script-check" and group.line:
        return [build_check(group.method, Fields([], line=group.line))]
    if group.line:
        raise InvalidCase(f"{group.method} has no fenced block of `key: value` lines", group.line)
    return []


def _holds_keys(fence: Fence) -> bool:
    lines = [text.strip() for text in fence.lines]
    if fence.language in _DATA and any(map(_CHECK_KEY.match, lines)):
        return True
    first = next((text for text in lines if text and not text.startswith("#")), "")
    key = KEY_LINE.match(first)
    if key is None or " " in key[1]:
        return False
    return fence.language in _DATA or key[1] in ("command", "target")


def _keyed_check(fence: Fence, group: _Group) -> Check:
    fields = Fields(fence.lines, line=fence.line + 1)
    method = method_name(fields.text(*METHOD_KEYS)) or group.method
    if not method:
        raise InvalidCase("name this block's method above it, as in `### grep-check`", fence.line)
    return build_check(method, fields)


def _script_check(fence: Fence, method: str) -> Check:
    prompted = [text[2:] for text in fence.lines if text.startswith("$ ")]
    script = ["command: |", *(f"  {text}" for text in prompted or fence.lines)]
    return build_check(method, Fields(script, line=fence.line))
