"""The entries of a `.learnings/` folder, in the forms in which people and agents write them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from audits.gate.cases.fields import normal
from audits.gate.files.outline import Line, one_line, outline, prose
from audits.gate.priority import priority_in
from evals.engine.errors import InvalidInput
from evals.engine.files import read_text
from evals.engine.limits import MB
from evals.engine.severity import Severity

LEARNINGS = ".learnings"
FILE_BYTES = 20 * MB

_TITLE = re.compile(r"[*\s]*(\[)?((?:LRN|ERR|FEAT|HEAL)-[\w-]*\d[\w-]*)(?(1)\])[*:：\s]*(.*)", re.I)
_FIELD = re.compile(r"\s*(?:[-*+]\s+)?(\*\*)?([^*:：]{1,30})(?:\*\*[:：]|[:：](?(1)\*\*))(.*)")
_DATE = re.compile(r"(\d{4})[-/.年]?(\d\d?)[-/.月]?(\d\d?)")
_FIELDS = {
    "logged": ("logged", "date", "记录时间", "时间", "日期"),
    "priority": ("priority", "severity", "优先级", "严重程度"),
    "status": ("status", "状态"),
    "area": ("area", "领域", "区域"),
    "pattern_key": ("pattern_key", "模式键"),
    "count": ("recurrence_count", "recurrences", "重复次数", "复发次数"),
    "first_seen": ("first_seen", "首次出现"),
    "last_seen": ("last_seen", "最近出现", "最后出现"),
    "files": ("related_files", "related_file", "相关文件"),
    "tasks": ("task_id", "task_ids", "任务id"),
    "summary": ("summary", "requested_capability", "摘要", "概述", "总结"),
    "action": (
        "suggested_action",
        "suggested_fix",
        "suggested_implementation",
        "建议",
        "建议操作",
        "建议行动",
        "建议修复",
    ),
    "case": ("eval_case",),
    "metadata": ("metadata", "元数据"),
}
_FIELD_OF = {name: key for key, names in _FIELDS.items() for name in names}
_STATUSES = {
    **dict.fromkeys(
        ["fixed", "applied", "done", "closed", "已解决", "已修复", "已应用"], "resolved"
    ),
    **dict.fromkeys(["wontfix", "won't_fix", "不修复"], "wont_fix"),
    **dict.fromkeys(["已晋升", "已提升"], "promoted"),
}
PROMOTED = frozenset({"promoted", "promoted_to_skill"})
CLOSED = PROMOTED | {"resolved", "wont_fix"}


@dataclass
class Entry:
    """`case` is set in an entry that the gate logged. `places` holds each field's line."""

    id: str
    category: str
    text: str
    pattern_key: str = ""
    priority: Severity | None = None
    status: str = "pending"
    area: str = ""
    summary: str = ""
    action: str = ""
    case: str = ""
    count: int = 1
    dates: list[date] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    tasks: list[str] = field(default_factory=list)
    places: dict[str, int] = field(default_factory=dict)


def load_entries(folder: Path, warnings: list[str]) -> list[Entry]:
    """Every entry, once. A file that cannot be read becomes a warning."""
    files = [folder] if folder.is_file() else sorted(folder.glob("*"))
    unique: dict[str, Entry] = {}
    for path in files:
        if path.suffix.lower() != ".md" or not path.is_file():
            continue
        if path.is_symlink() and not path.resolve().is_relative_to(folder.resolve().parent):
            warnings.append(f"{path}: is a link that leaves the repository")
            continue
        try:
            for entry in read_entries(read_text(path, limit=FILE_BYTES).split("\n")):
                unique.setdefault(entry.text, entry)
        except InvalidInput as error:
            warnings.append(str(error))
    return list(unique.values())


def read_entries(texts: Sequence[str]) -> Iterator[Entry]:
    body: list[Line] = []
    title: re.Match[str] | None = None
    for line in [*outline(text.lstrip("\ufeff") for text in texts), Line(0, "", "heading", 1)]:
        if line.level not in (1, 2):
            body.append(line)
            continue
        if title:
            yield _entry(title[2], title[3], body)
        title, body = _TITLE.fullmatch(line.title), []


def _entry(entry_id: str, category: str, body: list[Line]) -> Entry:
    entry = Entry(entry_id, category, one_line(f"{entry_id} {category} {prose(body)}"))
    values: dict[str, str] = defaultdict(str)
    sections: dict[str, list[Line]] = defaultdict(list)
    section = "metadata"
    for line in body:
        if line.level:
            section = _FIELD_OF.get(normal(line.title.strip("*:： ")), "")
            continue
        found = _FIELD.fullmatch(line.text) if line.kind == "text" else None
        key = _FIELD_OF.get(normal(found[2])) if found else None
        # In running text, "Status: 500" is no field.
        if found and key and (section == "metadata" or found[1] or "-" in found[2]):
            if key not in entry.places:
                values[key], entry.places[key] = found[3].strip(), line.number
        else:
            sections[section].append(line)
    entry.pattern_key = _pattern_key(values["pattern_key"])
    entry.priority = priority_in(values["priority"])
    entry.status = _status(values["status"])
    entry.area, entry.case = values["area"], values["case"]
    entry.summary = one_line(prose(sections["summary"]) or values["summary"] or category)
    entry.action = prose(sections["action"]) or values["action"]
    count = re.match(r"\W*(\d{1,9})", values["count"])
    entry.count = max(int(count[1]), 1) if count else 1
    seen = [_date(values["first_seen"]) or _date(values["logged"]), _date(values["last_seen"])]
    entry.dates = sorted(filter(None, seen if any(seen) else [_date(entry_id)]))
    entry.files, entry.tasks = _listed(values["files"]), _listed(values["tasks"])
    return entry


def _pattern_key(text: str) -> str:
    key = re.split(r"\s[(#]|（", text)[0].strip("`*\"' ")
    return "" if key.lower() in ("n/a", "none", "-", "—", "无", "(optional)") else key


def _status(text: str) -> str:
    word = re.search(r"won'?t[ _-]?fix|promoted[ _-]to[ _-]skill|\w+", text.lower())
    status = normal(word[0]) if word else "pending"
    return _STATUSES.get(status, status)


def _date(text: str) -> date | None:
    found = _DATE.search(text)
    try:
        return date(int(found[1]), int(found[2]), int(found[3])) if found else None
    except ValueError:
        return None


def _listed(text: str) -> list[str]:
    items = (item.strip("`[] ") for item in re.split(r"[,，、;]", text))
    return [item for item in items if item.lower() not in ("", "n/a", "none", "-", "unknown")]
