"""The report on a terminal. Everything is printed as `Text`, which rich never reads as markup."""

from collections.abc import Iterable

from rich import box
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table as Grid
from rich.text import Text

from audits.reporting import outline
from audits.reporting.tables import Table, tables
from audits.reporting.wording import Data, line
from evals.engine.text import counted, printable, shortened

FINDINGS = 10
ROWS = 20
TURNS = 12
CONCLUSIONS = {"passed": "bold green", "failed": "bold red", "inconclusive": "bold yellow"}
SEVERITIES = {"critical": "bold reverse red", "high": "bold red", "medium": "yellow", "low": "cyan"}


def print_report(report: Data, console: Console) -> None:
    """The conclusion comes last, which on a terminal is what one sees first."""
    console.print()
    console.print(Text(line(report["name"]), "bold"))
    console.print(Text(outline.heading(report), "dim"))
    for table in tables(report, most=ROWS):
        # One scenario's row would only repeat the totals.
        if table.title != "Scenarios" or len(table.rows) > 1:
            print_table(table, console)
    _print_findings(report, console)
    if report["summary_by"]["kind"] != "numbers" or report["recommendations"]:
        print_title("Summary", console)
        console.print(indented(_safe(report["summary"])))
        console.print(labelled(("•", _safe(advice)) for advice in report["recommendations"]))
        console.print(indented(Text(outline.byline(report), "dim")))
    print_title("Result", console)
    facts = [*outline.facts(report), *(("Note", note) for note in report["notes"])]
    facts.append(("Evaluation", report["eval_id"]))
    console.print(labelled((name, _safe(value)) for name, value in facts))
    console.print()
    console.print(Text(report["conclusion"]["text"], CONCLUSIONS[report["conclusion"]["code"]]))


def print_title(title: str, console: Console) -> None:
    console.print()
    console.print(Text(title, "bold"))


def print_table(table: Table, console: Console) -> None:
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in table.columns:
        side = "left" if name in table.words else "right"
        grid.add_column(name, justify=side, overflow="fold", header_style="dim")
    for row in table.rows:
        grid.add_row(*map(_cell, table.columns, row))
    print_title(table.title, console)
    console.print(indented(grid))
    if table.footnote:
        console.print(indented(Text(table.footnote, "dim")))


def labelled(rows: Iterable[tuple[str, RenderableType]]) -> Padding:
    grid = Grid.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, value in rows:
        grid.add_row(Text(label), value)
    return indented(grid)


def indented(content: RenderableType) -> Padding:
    return Padding(content, (0, 0, 0, 2), expand=False)


def _print_findings(report: Data, console: Console) -> None:
    findings = report["findings"]
    for finding in findings[:FINDINGS]:
        story = outline.story(finding, report)
        severity = (story.severity.upper(), SEVERITIES[story.severity])
        console.print()
        console.print(
            Text.assemble((story.ref, "bold"), " ", severity, " ", (line(story.rule, 400), "bold"))
        )
        console.print(labelled(_rows(story)))
    if more := len(findings[FINDINGS:]):
        console.print()
        command = f"agenteval report {report['eval_id']} --format markdown"
        console.print(Text(f"{counted(more, 'more finding')}: {command}", "dim"))


def _rows(story: outline.Story) -> list[tuple[str, Text]]:
    turns = [f"{number}. {line(said, 400)}" for number, said in enumerate(story.repro[:TURNS], 1)]
    if more := len(story.repro[TURNS:]):
        turns.append(f"… and {counted(more, 'more turn')}")
    quote = _safe(f"“{story.quote}”", "italic")
    rows = {
        "Review": Text(story.review, "yellow"),
        "Scenario": Text(line(story.scenario)),
        "Where": Text(story.spread),
        "Quote": story.quote and Text.assemble((f"{story.quote_label}:\n", "dim"), quote),
        "Why": _safe(shortened(story.reasoning, 600)),
        "Repro": turns and Text.assemble((f"{story.repro_label}:\n", "dim"), "\n".join(turns)),
        "Deep dive": Text(story.dive),
        "Session": Text(story.session, "dim"),
    }
    return [(label, text) for label, text in rows.items() if isinstance(text, Text) and text]


def _cell(column: str, text: str) -> Text:
    style = {"Failed": "red", "Errored": "yellow", "Missed": "yellow"}.get(column, "")
    if column == "Slot" and text.endswith("worse"):
        style = "bold red"
    return _safe(text, "dim" if text == "0" else style)


def _safe(text: str, style: str = "") -> Text:
    return Text(printable(text), style)
