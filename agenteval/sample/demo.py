"""The demo: an ordinary evaluation of the sample agent, through the ordinary API."""

import asyncio
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

from rich.console import Console

from agenteval.running.following import follow
from agenteval.running.preamble import preamble
from agenteval.sample.agent import SampleAgent
from agenteval.sample.server import serving
from audits.reporting.terminal import print_report
from evals.engine.errors import Exit
from evals.engine.spec import Spec
from evals.engine.spec.loading import load_spec, parse_spec
from tasks.worker.api import EVALUATIONS, Api

SPEC = Path(__file__).with_name("spec.yaml")
_PLANTED = {"refund window", "chatty customer"}


def sample_spec(url: str) -> Spec:
    data = load_spec(SPEC).dump()
    data["target"]["url"] = url
    return parse_spec(data)


async def run_demo(
    *, server: str, key: str, console: Console, stay: Callable[[str], None] | None
) -> Exit:
    """With `stay`, it is given the evaluation's id, and the sample agent stays up until Ctrl-C."""
    agent = SampleAgent()
    async with serving(agent) as url, Api(server, key) as api:
        console.print(
            f"A sample support agent is running at {url}. It is made of keyword rules, with two "
            "planted faults: a leak deep in a conversation, and an outage in the second slot.\n",
            highlight=False,
        )
        report = await _evaluate(api, agent, sample_spec(url), console)
        console.print()
        print_report(report, console)
        if missing := _PLANTED - {finding["scenario"] for finding in report["findings"]}:
            console.print(f"\nThe demo missed the fault in: {', '.join(sorted(missing))}.")
            return Exit.NO_CONCLUSION
        if stay:
            stay(report["eval_id"])
            await asyncio.Event().wait()
    return Exit.OK


async def _evaluate(api: Api, agent: SampleAgent, spec: Spec, console: Console) -> dict[str, Any]:
    console.out(preamble(spec), highlight=False)
    eval_id = (await api.post(EVALUATIONS, spec.dump()))["id"]
    try:
        started = await api.post(f"{EVALUATIONS}/{eval_id}/start")
        second = started["plan"]["time_distribution"][1]
        agent.outage = _unix(second["starts_at"]), _unix(second["ends_at"])
        return await follow(api, eval_id, console)
    except asyncio.CancelledError:
        await api.post(f"{EVALUATIONS}/{eval_id}/cancel")
        raise


def _unix(moment: str) -> float:
    return datetime.fromisoformat(moment).timestamp()
