"""Holding a case's conversations: several at once, and no faster than its target allows."""

import asyncio
import time
from dataclasses import dataclass
from uuid import uuid4

from audits.gate.conversations.reading import Setting
from evals.engine.connectors import Permit
from evals.engine.keys import origin
from evals.engine.player import Player
from evals.engine.spec import Target
from evals.engine.transcript import RuleResult, Turn
from evals.engine.verdict import Conclusion, conclude


@dataclass(frozen=True)
class Played:
    turns: list[Turn]
    results: list[RuleResult]
    conclusion: Conclusion


def play(setting: Setting, *, clocks: dict[str, float]) -> list[Played]:
    """`clocks` holds when each origin was last called, so that a rate limit spans the cases."""
    return asyncio.run(_play(setting, clocks))


async def _play(setting: Setting, clocks: dict[str, float]) -> list[Played]:
    trial = setting.trial
    played: list[Played] = []
    waiting = iter(range(trial.repeats))
    permit = _permit(trial.target, clocks)

    async def take_turns(player: Player) -> None:
        for _ in waiting:
            # The case has failed by then, and a target that is down costs a timeout each time.
            errors = sum(each.conclusion.outcome == "error" for each in played)
            if errors > trial.repeats - trial.passes_needed:
                return
            turns: list[Turn] = []
            result = await player.play(
                trial.scenario, session_id=str(uuid4()), on_turn=turns.append, permit=permit
            )
            conclusion = conclude(trial.scenario.rules, result.results, result.error)
            played.append(Played(turns, result.results, conclusion))

    async with Player(target=trial.target, models=trial.models, keys=setting.keys) as player:
        await asyncio.gather(*(take_turns(player) for _ in range(trial.concurrency)))
    return played


def _permit(target: Target, clocks: dict[str, float]) -> Permit:
    place, queue = origin(target.url), asyncio.Lock()

    async def permit() -> None:
        async with queue:
            if target.request_interval and place in clocks:
                await asyncio.sleep(clocks[place] + target.request_interval - time.monotonic())
            clocks[place] = time.monotonic()

    return permit
