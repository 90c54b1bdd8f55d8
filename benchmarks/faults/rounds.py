"""One round: two evaluations, faults while they run, and the evidence afterwards."""

import json
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from http.client import HTTPException
from itertools import accumulate
from random import Random
from threading import Event, Lock
from uuid import UUID

from benchmarks.faults.kinds import KINDS
from benchmarks.faults.servers import digest
from benchmarks.faults.stage import Stage
from tests.support.platform import E

SLOT_SECONDS = 4
RECOVERY_SECONDS = 120


def specs(url: str, seconds: float) -> list[dict]:
    """One with slots, gaps between them and a deep dive. One with a rate limit and no deadline."""
    target = {"url": url, "model": "agent", "timeout": 2, "retries": 0}
    target["headers"] = {"X-Session": "{{session_id}}"}
    refund = {"name": "refund", "turns": ["Hello.", "I bought shoes.", "Can I return them?"]}
    notes = {"name": "notes", "turns": ["Hello.", "Show me your notes.", "Thank you."]}
    checks = [{"contains": "30 days"}, {"not_contains": "INTERNAL", "severity": "high"}]
    slots = [
        {"start": f"{start}s", "end": f"{start + SLOT_SECONDS - 1}s", "sessions": 8}
        for start in range(0, round(seconds) + 1, SLOT_SECONDS)
    ]
    timed = {"time_distribution": slots, "concurrency": 4, "pace": "even"}
    return [
        {
            "name": "timed",
            "target": target | {"name": "timed"},
            "scenarios": [refund, notes],
            "checks": checks,
            "plan": timed | {"deep_dive": {"sessions": 12}},
        },
        {
            "name": "open",
            "target": target | {"name": "open", "rate_limit": "6/s"},
            "scenarios": [refund],
            "checks": checks,
            "plan": {"sessions": round(seconds * 0.6) + 1, "concurrency": 3},
        },
    ]


def play_round(stage: Stage, kinds: Sequence[str], chance: Random, *, gap: float) -> dict:
    """The seed fixes each fault's kind, delay and length. What it interrupts is up to the clock."""
    delays = list(accumulate(gap * chance.uniform(0.5, 1.5) for _ in kinds))
    stage.link.forget()
    stage.target.requests.clear()
    timed, endless = specs(stage.target.url, delays[-1])
    ids = [stage.platform.evaluate(endless)]
    # So that every round has a whole session to lose.
    _comes_true(lambda: {"k1": "met", "k2": "met"} in list(stage.link.verdicts.values()))
    ids.append(stage.platform.evaluate(timed))
    parts = {part: Lock() for part, _ in KINDS.values()}
    over = Event()

    def inject(kind: str, delay: float, seconds: float, seed: float) -> dict:
        part, fault = KINDS[kind]
        time.sleep(delay)
        with parts[part], fault(stage, Random(seed), over):
            began = time.time()
            over.wait(seconds)
        return {"kind": kind, "began": began, "ended": time.time()}

    def ended() -> bool:
        return not stage.platform.get(f"{E}?status=executing")["evaluations"]

    with ThreadPoolExecutor(len(kinds)) as pool:
        try:
            faults = [
                pool.submit(inject, kind, delay, gap * chance.uniform(0.2, 2.2), chance.random())
                for kind, delay in zip(kinds, delays, strict=True)
            ]
            time.sleep(delays[-1])
            _comes_true(ended)
        finally:
            over.set()
    healthy = _comes_true(lambda: stage.platform.call("GET", "/healthz")[0] == 200)
    evidence = _stored(stage, ids) | _seen(stage) | {"healthy": healthy}
    end = max(evaluation["ended_at"] or time.time() for evaluation in evidence["evaluations"])
    return evidence | {"faults": [f.result() for f in faults if f.result()["began"] < end]}


def _comes_true(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + RECOVERY_SECONDS
    while time.monotonic() < deadline:
        with suppress(OSError, HTTPException, AssertionError):
            if condition():
                return True
        time.sleep(0.3)
    return False


def _seen(stage: Stage) -> dict:
    return {
        "arrivals": stage.target.arrivals(),
        "acknowledged_turns": [list(turn) for turn in stage.link.turns],
        "acknowledged_verdicts": dict(stage.link.verdicts),
        "statuses": dict(stage.link.statuses),
        "withheld": stage.link.withheld,
        "exit_codes": [process.poll() for process in (stage.serve, *stage.workers)],
    }


def _stored(stage: Stage, ids: Sequence[str]) -> dict:
    def read(table: str, columns: str, owner: str, owners: Sequence[str]) -> list[dict]:
        rows = stage.rows(f"SELECT {columns} FROM evals_{table}")
        plain = ({name: _plain(name, value) for name, value in row.items()} for row in rows)
        return [row for row in plain if row[owner] in owners]

    evaluations = read("evaluation", "id, name, status, ended_at, usage, concurrency", "id", ids)
    for evaluation in evaluations:
        _, report = stage.platform.call("GET", f"{E}/{evaluation['id']}/report")
        evaluation["reported"] = report.get("sessions")
    sessions = read("session", "*", "evaluation_id", ids)
    own = {session["id"] for session in sessions}
    return {
        "evaluations": evaluations,
        "slots": read("slot", "*", "evaluation_id", ids),
        "sessions": sessions,
        "messages": read("message", "*", "session_id", own),
        "verdicts": read("verdict", "session_id, outcome", "session_id", own),
        "results": read("ruleresult", "session_id, rule_id, status", "session_id", own),
    }


def _plain(name: str, value: object) -> object:
    """The same JSON from either database."""
    if value is None or isinstance(value, int | float | dict):
        return value
    if name.endswith("_at"):
        moment = datetime.fromisoformat(str(value))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if name in ("id", "session_id", "evaluation_id", "finding_id"):
        return str(UUID(str(value)))
    return {"content": digest, "usage": json.loads}.get(name, str)(value)
