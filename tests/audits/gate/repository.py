"""A scratch repository, and the real command line run on it."""

import subprocess
import sys
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml
from hypothesis import settings

from agenteval.cli import main

PROJECT = Path(__file__).parents[3]
MANAGE = [sys.executable, str(PROJECT / "manage.py")]
INDEX = ".evals/EVAL_INDEX.md"
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)


def sectioned(case_id, method, block, *, front="", before="", recovery="Undo it."):
    return (
        f"---\nid: {case_id}\npattern-key: key.{case_id}\npromoted-rule: Rule of {case_id}\n"
        f"{front}\n---\n\n{before}\n\n## Verification Method\n\n### {method}\n\n"
        f"```\n{block}\n```\n\n"
        f"## Recovery Action\n\n{recovery}\n"
    )


def learning(entry_id, *, key="", priority="medium", status="pending", action="Be brief.", more=""):
    day = datetime.strptime(entry_id.split("-")[1], "%Y%m%d").replace(tzinfo=UTC)
    return (
        f"## [{entry_id}] correction\n\n**Logged**: {day.isoformat()}\n**Priority**: {priority}\n"
        f"**Status**: {status}\n**Area**: backend\n\n### Summary\nAbout {entry_id}\n\n"
        f"### Suggested Action\n{action}\n\n### Metadata\n- Pattern-Key: {key}\n{more}\n\n---\n\n"
    )


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def payload(self):
        (body,) = yaml.load(self.out, getattr(yaml, "CSafeLoader", yaml.SafeLoader)).values()
        return body

    @property
    def cases(self):
        return {case["id"]: case for case in self.payload["run_results"]["cases"]}

    @property
    def results(self):
        return {case_id: case["result"] for case_id, case in self.cases.items()}

    @property
    def only(self):
        (case,) = self.cases.values()
        return case

    @property
    def failure(self):
        (failure,) = self.payload["run_results"]["failures"]
        return failure

    @property
    def warnings(self):
        return "\n".join(self.payload["warnings"])


class Repository:
    def __init__(self, root, monkeypatch, capsys):
        self.root, self._monkeypatch, self._capsys = root, monkeypatch, capsys

    def write(self, name, content=""):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def case(self, method, block, case_id="c1", **parts):
        return self.write(f".evals/cases/{case_id}.md", sectioned(case_id, method, block, **parts))

    def grep(self, target, pattern, expect="found", case_id="c1", **parts):
        block = f"target: {target}\npattern: {pattern}\nexpect: {expect}"
        return self.case("grep-check", block, case_id, **parts)

    def flat(self, front, case_id="EVAL-001", body=""):
        text = f"---\neval-id: {case_id}\n{front}\n---\n\n# {case_id}: The title\n\n{body}\n"
        return self.write(f".evals/cases/{case_id}.md", text)

    def setenv(self, **variables):
        for name, value in variables.items():
            self._monkeypatch.setenv(name, str(value))

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=self.root, text=True)

    def commit_all(self):
        self.git("init", "--quiet", "--template=", "--initial-branch=main")
        self.git("add", ".")
        self.git("commit", "--quiet", "--allow-empty", "--message", "Start")

    def run(self, *arguments):
        self._monkeypatch.setattr(sys, "argv", ["agenteval", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return Ran(ended.value.code, *self._capsys.readouterr())

    def gate(self, *arguments):
        return self.run("gate", "--root", self.root, *arguments)

    def learnings(self, *arguments):
        return self.run("learnings", "--root", self.root, *arguments).payload
