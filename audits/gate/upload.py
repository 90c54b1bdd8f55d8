"""A gate run as one JSON document, and its two ways to the platform.

`POST /api/gate-runs` and `record_gate_run` take the same document; docs/gate-runs.md describes it.
"""

import hashlib
import json
import os
import subprocess
import sys
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from audits.gate.results import CaseResult, GateRun
from audits.gate.web import request_json
from evals.engine.errors import AgentEvalError
from evals.engine.text import shortened, storable_json
from evals.engine.version import VERSION

NAME_CHARACTERS = 200
TEXT_CHARACTERS = 4000
RECORD_SECONDS = 120


def run_document(run: GateRun) -> dict[str, Any]:
    """Names are cut at NAME_CHARACTERS and texts at TEXT_CHARACTERS. Absent text is `""`."""
    source = run.source
    document: dict[str, Any] = storable_json(
        {
            "idempotency_key": _idempotency_key(run),
            "tool_version": VERSION,
            "repository": _name(source.repository),
            "commit": _name(source.commit),
            "branch": _name(source.branch),
            "pull_request": source.pull_request,  # int or None
            "run_id": _name(source.run_id),
            "run_url": _text(source.run_url),
            "trigger": _name(source.trigger),
            "mode": run.mode,  # run, create, both
            "policy": run.policy,  # advisory, critical-only, strict
            "started_at": run.started_at.isoformat(),  # with its UTC offset
            "duration_ms": round(run.seconds * 1000),
            "gate_result": run.gate_result,  # pass, fail
            "cases": [_case(case, run.policy) for case in run.cases],
        }
    )
    return document


def _case(case: CaseResult, policy: str) -> dict[str, Any]:
    outcome = case.outcome
    return {
        "id": _name(case.id),  # repeats within a run when two files claim it
        "file": _text(case.file),
        "pattern_key": _name(case.pattern_key),
        "summary": _text(case.summary),
        "method": _name(case.method),  # several are joined by ", "
        "severity": case.severity,  # low, medium, high, critical
        "result": case.result,  # pass, fail, skip
        "trend": case.trend,  # newly_failing, still_failing, fixed, flaky or None
        "blocking": case.blocks(policy),
        "cached": case.cached,
        "target": _text(outcome.target),
        "expected": _text(outcome.expected),
        "actual": _text(outcome.actual),
        "reason": _text(outcome.reason),
        # A command's output has None for file and line.
        "evidence": [
            {"file": item.file, "line": item.line, "text": _text(item.text)}
            for item in outcome.evidence
        ],
        "recovery_action": _text(case.recovery_action),
        "duration_ms": round(case.seconds * 1000),
    }


def _idempotency_key(run: GateRun) -> str:
    """64 hex digits, equal for one CI job's attempt as long as it finds the same results."""
    source = run.source
    where = [source.repository, source.commit, source.run_id, source.attempt]
    found = [[case.id, case.file, case.result] for case in run.cases]
    return hashlib.sha256(json.dumps([where, run.mode, run.policy, found]).encode()).hexdigest()


def _name(text: str) -> str:
    return shortened(text, NAME_CHARACTERS)


def _text(text: str) -> str:
    return shortened(text, TEXT_CHARACTERS)


def upload_run(document: dict[str, Any], *, server: str, environ: Mapping[str, str]) -> None:
    key = environ.get("AGENTEVAL_API_KEY", "").strip()
    if not key:
        raise AgentEvalError("AGENTEVAL_API_KEY is not set; it takes a key of scope ci")
    url = f"{server.rstrip('/')}/api/gate-runs"
    request_json("POST", url, headers={"X-API-Key": key}, body=document)


def record_run(document: dict[str, Any], *, environ: Mapping[str, str]) -> None:
    """Store the run in the local database, through a child, so that Django stays out of here."""
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", "agenteval", "record_gate_run"],
            input=json.dumps(document).encode(),
            env={**environ, "PYTHONPATH": _child_path(environ)},
            capture_output=True,
            timeout=RECORD_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise AgentEvalError(str(error)) from error
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().splitlines()
        raise AgentEvalError(" ".join(said[-2:]) if said else f"exit {done.returncode}")


def _child_path(environ: Mapping[str, str]) -> str:
    """`-P` keeps the user's modules out of the child, but also a source checkout of ours."""
    package = find_spec("agenteval")
    ours = str(Path(package.origin).parents[1]) if package and package.origin else ""
    return os.pathsep.join(filter(None, [ours, environ.get("PYTHONPATH")]))
