"""`agenteval learnings`"""

import os
import sys
from argparse import ArgumentParser, Namespace
from datetime import UTC, datetime

from audits.gate.commands.arguments import add_bar, add_root, bar_of, root_of
from audits.gate.files.yaml_text import dump_yaml
from audits.gate.learnings.entries import LEARNINGS, load_entries
from audits.gate.learnings.groups import aggregate
from audits.gate.outputs.publishing import warn
from audits.gate.outputs.writing import write_utf8
from audits.gate.source import detect_source
from evals.engine.errors import Exit

HELP = "Group a repository's .learnings/ by pattern key, and say which are ready to become cases."


def add_arguments(parser: ArgumentParser) -> None:
    add_root(parser)
    add_bar(parser)


def run(options: Namespace) -> int:
    folder = root_of(options) / LEARNINGS
    warnings = [] if folder.is_dir() else [f"{folder} does not exist"]
    entries = load_entries(folder, warnings)
    today = datetime.now(UTC).date()
    found = aggregate(entries, bar=bar_of(options), source=detect_source(os.environ), today=today)
    write_utf8(sys.stdout, dump_yaml({"learning_aggregator_ci": found}))
    warn(warnings)
    return Exit.OK
