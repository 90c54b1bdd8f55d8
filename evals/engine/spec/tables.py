"""Scenarios from CSV and JSON Lines: one to a row."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from typing import Any

from evals.engine import limits
from evals.engine.spec.document import Row, spelled
from evals.engine.spec.problems import Problem, SpecError, advice, refusal
from evals.engine.spec.rules import CHECK_KINDS
from evals.engine.spec.syntax import read_json
from evals.engine.text import folded

_SINGLE = ("name", "persona", "goal", "language", "max_turns", "reference", "severity")
_LISTS = {"turn": "turns", "fact": "facts", "criterion": "criteria", "check": "checks"}
_COLUMNS = (*_SINGLE, *_LISTS, *_LISTS.values(), *CHECK_KINDS, "notes")
_INPUT = "inputs."
_TOO_MANY = f"has more scenarios than the limit of {limits.SCENARIOS:,}"


def read_json_lines(text: str, source: str) -> list[Row]:
    rows: list[Row] = []
    # Not splitlines(): JSON may hold U+2028 inside a string.
    for line, written in enumerate(text.split("\n"), 1):
        if not (written := written.lstrip("\ufeff").strip()):
            continue
        scenario = read_json(written, source=source, line=line)
        if not isinstance(scenario, dict):
            raise refusal(source, line, "each line must be one scenario, as a JSON object")
        if len(rows) == limits.SCENARIOS:
            raise refusal(source, line, _TOO_MANY)
        rows.append(Row(source, line))
        rows[-1].update(scenario)
    return rows


def read_csv(text: str, source: str) -> list[Row]:
    rows: list[Row] = []
    columns = None
    for row, cells in _records(text, source):
        if columns is None:
            columns = _columns(cells, row)
        elif len(rows) == limits.SCENARIOS:
            raise _refusal(row, _TOO_MANY)
        else:
            _fill(row, columns, cells)
            if row:
                rows.append(row)
    return rows


def _records(text: str, source: str) -> Iterator[tuple[Row, list[str]]]:
    """The rows that have a cell filled in, numbered as a spreadsheet shows them."""
    stated = re.match(r'"?sep=([,;\t|])"?[,;\t]*\n', text, re.IGNORECASE)
    text = text[stated.end() :] if stated else text
    header = text.lstrip("\n ,;\t").partition("\n")[0]
    delimiter = stated[1] if stated else max(",;\t|", key=header.count)
    csv.field_size_limit(max(csv.field_size_limit(), limits.SPEC_BYTES))
    records = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    for number in range(1, len(text) + 1):
        row = Row(source, records.line_num + 1 + bool(stated), number)
        try:
            cells = [cell.strip() for cell in next(records)]
        except StopIteration:
            return
        except csv.Error:
            message = 'a quoted cell does not end where it should; write a quote inside one as ""'
            raise _refusal(row, message) from None
        if any(cells):
            yield row, cells


def _columns(titles: list[str], header: Row) -> list[str]:
    """What each column gives. `Turn 2` is `turn`, and a column without a title is ``."""
    columns: list[str] = []
    for title in titles:
        name = spelled(folded(title))
        if name.startswith(_INPUT):
            name = _INPUT + title.partition(".")[2].strip()
        elif name.startswith("#"):
            name = "notes"
        elif name:
            name = name.rstrip("0123456789").rstrip("_.") or name
            if name not in _COLUMNS:
                raise _refusal(header, f"unknown column; {advice(name, _COLUMNS)}", title)
        if (name in _SINGLE or name.startswith(_INPUT)) and name in columns:
            raise _refusal(header, "the column is given twice", title)
        columns.append(name)
    return columns


def _fill(row: Row, columns: list[str], cells: list[str]) -> None:
    for index, cell in enumerate(cells):
        column = columns[index] if index < len(columns) else ""
        if not cell or column == "notes":
            continue
        if not column:
            message = f"cell {index + 1} is under no column title; quote text that has a comma"
            raise _refusal(row, message)
        if column in _SINGLE:
            row[column] = cell
        elif column.startswith(_INPUT):
            row.setdefault("inputs", {})[column.removeprefix(_INPUT)] = cell
        elif column in CHECK_KINDS:
            row.setdefault("checks", []).append({column: _check_value(column, cell, row)})
        else:
            row.setdefault(_LISTS.get(column, column), []).extend(_items(column, cell, row))
    if severity := row.pop("severity", None):
        _give_severity(row, severity)


def _check_value(kind: str, cell: str, row: Row) -> Any:
    if kind == "json_schema":
        return read_json(cell, source=row.source, line=row.line)
    return re.sub(r"^(\d+),(\d{1,2})$", r"\1.\2", cell) if kind == "max_latency" else cell


def _items(column: str, cell: str, row: Row) -> list[Any]:
    """A cell is one item, line breaks and all. Under a plural title it may be a JSON list."""
    is_list = column in _LISTS.values() and re.match(r'\[\s*["{]', cell)
    if not is_list and not column.startswith("check"):
        return [cell]
    value = read_json(cell, source=row.source, line=row.line)
    return value if isinstance(value, list) else [value]


def _give_severity(row: Row, severity: str) -> None:
    if not (row.get("checks") or row.get("criteria")):
        raise _refusal(row, "the row has no rule of its own to give it to", "severity")
    for key in ("checks", "criteria"):
        for index, rule in enumerate(row.get(key, [])):
            if key == "criteria" and isinstance(rule, str):
                rule = {"text": rule}
            if isinstance(rule, dict):
                row[key][index] = {"severity": severity, **rule}


def _refusal(row: Row, message: str, *path: str) -> SpecError:
    return SpecError([Problem(row.source, row.line, path, message, row.number)])


READERS: dict[str, Callable[[str, str], list[Row]]] = {
    ".csv": read_csv,
    ".tsv": read_csv,
    ".txt": read_csv,  # what Excel calls “Unicode Text”
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
}
