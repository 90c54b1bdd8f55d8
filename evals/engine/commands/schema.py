"""`agenteval schema`."""

import sys
from argparse import ArgumentParser, Namespace

from evals.engine.errors import Exit

HELP = "Print the JSON Schema of a spec, for an editor to complete and check it."


def add_arguments(parser: ArgumentParser) -> None:
    """There are none."""


def run(options: Namespace) -> int:
    from evals.engine.spec.json_schema import spec_schema_text

    sys.stdout.write(spec_schema_text())
    return Exit.OK
