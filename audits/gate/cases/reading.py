"""From the text of a case file, in either dialect, to a Case."""

import re
from collections import defaultdict
from pathlib import PurePosixPath

from audits.gate.cases.blocks import read_blocks
from audits.gate.cases.case import Case
from audits.gate.cases.fields import Fields, InvalidCase, normal, split_frontmatter
from audits.gate.cases.preconditions import read_preconditions
from audits.gate.files.outline import Line, one_line, outline, prose
from audits.gate.methods.base import Check
from audits.gate.methods.table import METHOD_KEYS, build_check, method_name
from audits.gate.priority import PRIORITIES
from evals.engine.text import storable

_STATUSES = {"active": "active", "draft": "draft", "retired": "retired"}
_LEVELS = {"presence": False, "structural": False, "behavioral": True, "behavioural": True}
# Round a heading's name, as in "**2. Verification Method (server):**"
_NUMBERING = re.compile(r"^[*\d.) ]+|(?:[*:：\d ]|\([^()]*\)){1,50}$")
_SECTIONS = {
    "what_this_tests": "about",
    "precondition": "precondition",
    "preconditions": "precondition",
    "verification_method": "method",
    "verification_methods": "method",
    "verification": "method",
    "recovery_action": "recovery",
    "recovery_actions": "recovery",
    "recovery": "recovery",
    "fail_condition": "failure",
}


def read_case(text: str, *, file: str) -> Case:
    """Never raises: what is wrong becomes the case's `problem`."""
    case = Case(id=PurePosixPath(file).stem, file=file, text=storable(text))
    try:
        _fill(case)
    except InvalidCase as problem:
        case.problem = problem
    return case


def _fill(case: Case) -> None:
    front, body, start = split_frontmatter(case.text)
    lines = outline(body, start=start)
    sections = _sections(lines)
    case.id = one_line(front.text("id", "eval_id")) or case.id
    case.pattern_key = one_line(front.text("pattern_key"))
    case.sources = front.items("source", "source_learning")
    case.created = one_line(front.text("created"))
    case.last_result = front.text("last_result").lower()
    title = next((line.title for line in lines if line.level == 1), "")
    title = title.removeprefix(f"{case.id}:").strip()
    case.summary = one_line(front.text("promoted_rule") or title or prose(sections["about"]))
    case.recovery_action = (
        prose(sections["recovery"]) or front.text("recovery_action") or prose(sections["failure"])
    )
    case.status = _STATUSES.get(normal(front.text("status")), "active")
    case.severity = front.choice("severity", PRIORITIES, None)
    case.severity = case.severity or front.choice("priority", PRIORITIES, None)
    case.behavioral = front.choice("evidence_level", _LEVELS, False)
    case.preconditions = read_preconditions(front, sections["precondition"])
    case.checks = _checks(front, sections["method"])


def _sections(lines: list[Line]) -> dict[str, list[Line]]:
    sections: dict[str, list[Line]] = defaultdict(list)
    name, level = "", 0
    for line in lines:
        known = _SECTIONS.get(normal(_NUMBERING.sub("", line.title))) if line.level else None
        # A method's heading belongs to the section even if it was written a level too high.
        ends = 0 < line.level <= level and not line.title.lower().endswith("-check")
        if known or ends:
            name, level = known or "", line.level
        else:
            sections[name].append(line)
    return sections


def _checks(front: Fields, section: list[Line]) -> list[Check]:
    method = method_name(front.text(*METHOD_KEYS))
    checks = read_blocks(section, default_method=method)
    stated = any(key in front for key in ("pattern", "command", "contains", "expect"))
    if method and (stated or not checks):
        flat = "eval_id" in front or ("method" in front and not section)
        checks.insert(0, build_check(method, front, flat=flat, in_frontmatter=True))
    if not checks:
        raise InvalidCase(
            "the case has no check: give `method` in the frontmatter, or a method's name and a "
            "fenced block under `## Verification Method`",
            section[0].number - 1 if section else 1,
        )
    return checks
