import json
import os
from argparse import ArgumentParser, Namespace
from pathlib import Path
from uuid import UUID

from rich.console import Console

from agenteval.management.base import DatabaseCommand
from agenteval.running.carrying import carry_out
from agenteval.running.preamble import preamble
from audits.reporting.exits import exit_code
from audits.reporting.terminal import print_report
from evals.engine.errors import Exit, InvalidInput
from evals.engine.keys import Environment, resolve_keys
from evals.engine.severity import SEVERITIES
from evals.engine.spec.loading import load_spec


class Command(DatabaseCommand):
    help = "Run one evaluation to its end, and print its report."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("spec", nargs="?", type=Path, metavar="SPEC", help="YAML or JSON")
        parser.add_argument(
            "--json", metavar="FILE", help="also write the report as JSON; - for standard output"
        )
        parser.add_argument(
            "--fail-on",
            type=str.lower,
            choices=[*SEVERITIES, "never"],
            default="high",
            help="exit 1 on a finding of this severity or worse (default: %(default)s)",
        )
        parser.add_argument(
            "--server",
            metavar="URL",
            help="store it on this server, with the manage key in AGENTEVAL_API_KEY",
        )
        parser.add_argument(
            "--dry-run", action="store_true", help="check the spec, say what it may send, and stop"
        )
        parser.add_argument("--resume", type=UUID, metavar="ID", help="carry on after a crash")

    def needs_database(self, options: Namespace) -> bool:
        return False  # not until the spec has been accepted

    def run(self, options: Namespace) -> int:
        if not options.spec and (options.dry_run or not options.resume):
            raise InvalidInput(
                "Name a spec: agenteval run SPEC. `agenteval init` writes a starter."
            )
        console = Console(stderr=options.json == "-")
        spec = load_spec(options.spec) if options.spec else None
        if spec and (options.dry_run or not options.resume):
            console.out(preamble(spec), highlight=False)
        if options.dry_run:
            return Exit.OK
        if spec and spec.runner != "agent":
            resolve_keys(spec.endpoints, Environment.open())
        if options.json and options.json != "-":
            _check_writable(Path(options.json), options.spec)

        ending = carry_out(spec=spec, resume=options.resume, server=options.server, console=console)
        console.print()
        print_report(ending.report, console)
        if options.json:
            self._write(options.json, json.dumps(ending.report, indent=2, ensure_ascii=False))
        if ending.interrupted:
            return Exit.INTERRUPTED
        return exit_code(ending.report, fail_on=options.fail_on)

    def _write(self, name: str, text: str) -> None:
        if name == "-":
            self.stdout.write(text)
            return
        try:
            Path(name).write_text(text + "\n", encoding="utf-8")
        except OSError as error:
            raise InvalidInput(
                f"{name} cannot be written: {error.strerror}. `agenteval report` has the report."
            ) from None


def _check_writable(path: Path, spec: Path | None) -> None:
    """Found out now, and not after an hour's run."""
    if spec and path.resolve() == spec.resolve():
        raise InvalidInput(f"--json {path} would overwrite the spec.")
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InvalidInput(f"--json {path} cannot be written: name a file in a folder that exists.")
