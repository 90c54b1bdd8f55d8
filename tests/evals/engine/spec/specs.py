"""A small valid spec to vary, and a way to read its refusal."""

from pathlib import Path

import pytest

from evals.engine.spec.loading import SpecError, parse_spec, parse_spec_text

ROOT = Path(__file__).parents[4]
TARGET = {"url": "http://127.0.0.1:9000/v1", "model": "bot"}
HTTP = {"kind": "http", "url": TARGET["url"], "body": {"q": "{{message}}"}, "reply": "a"}
MODEL = {"url": "http://127.0.0.1:8080/v1", "model": "judge"}
SCENARIO = {"name": "one", "turns": ["Hi"], "checks": [{"contains": "hello"}]}
HEAD = 'name: Bot\ntarget: {url: "http://127.0.0.1:9000/v1", model: bot}\n'


def data(**changes):
    return {"name": "Bot", "target": TARGET, "scenarios": [SCENARIO], **changes}


def spec(**changes):
    return parse_spec(data(**changes))


def with_check(check):
    """YAML whose one check begins on line 7."""
    return f"{HEAD}scenarios:\n  - name: one\n    turns: [Hi]\n    checks:\n      - {check}\n"


def parse(text):
    return parse_spec_text(text, source="bot.yaml")


def refused(read, *arguments, **keywords):
    with pytest.raises(SpecError) as caught:
        read(*arguments, **keywords)
    return caught.value


def problem(**changes):
    """The one problem of a changed spec, as `path: message`."""
    [detail] = refused(spec, **changes).details
    return f"{detail['path']}: {detail['message']}"
