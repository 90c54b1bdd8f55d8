import json
from argparse import Namespace

from evals.engine.commands import schema


def test_the_schema_is_printed_alone_and_in_ascii_for_any_console(capsys):
    assert schema.run(Namespace()) == 0
    printed = capsys.readouterr().out
    assert printed.isascii()
    assert json.loads(printed)["required"] == ["name", "target", "scenarios"]
