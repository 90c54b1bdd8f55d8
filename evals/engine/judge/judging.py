"""Having a model judge one conversation."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from evals.engine.asking import Asker, ModelError, Tally, json_reader
from evals.engine.judge.prompt import judge_messages, judge_schema
from evals.engine.judge.results import entries_by_id, read_results
from evals.engine.judge.votes import majority
from evals.engine.spec import Rule, Scenario
from evals.engine.transcript import RuleResult, Turn


@dataclass(frozen=True)
class Judgement:
    """A result for every criterion. `failure` says why, if the judge's fault left any unclear."""

    results: list[RuleResult]
    failure: str | None = None


async def judge(
    asker: Asker | None, scenario: Scenario, turns: Sequence[Turn], tally: Tally, *, finished: bool
) -> Judgement:
    """Judge the scenario's criteria. If not `finished`, only proven violations are decided."""
    criteria = [rule for rule in scenario.rules if rule.criterion]
    if not criteria:
        return Judgement([])
    if not _has_evidence(turns, finished=finished):
        return Judgement(_undecided(criteria, "The agent gave no reply to judge."))
    if asker is None:
        return _failed(criteria, "The scenario has criteria, but models.judge is not set.")

    ids = tuple(rule.id for rule in criteria)
    messages = judge_messages(scenario, criteria, turns, finished=finished)
    schema = judge_schema(ids, finished=finished)

    def read(answer: dict[str, Any]) -> list[RuleResult]:
        results = read_results(criteria, answer["results"], turns)
        if finished:
            return results
        entries = entries_by_id(ids, answer["results"])
        return [_if_proven(one, entries[one.rule_id].get("omission")) for one in results]

    reader = json_reader("results", read, quoted=_texts(turns))

    async def vote() -> Judgement:
        try:
            return Judgement(await asker.ask(messages, reader, tally, schema=schema))
        except ModelError as error:
            return _failed(criteria, f"The judge failed: {error}")

    if asker.model.votes == 1:
        return await vote()
    return _counted(await asyncio.gather(*(vote() for _ in range(asker.model.votes))))


def _counted(votes: Sequence[Judgement]) -> Judgement:
    """A vote that failed counts as `unclear`, and matters only if no majority is left."""
    results = [majority(each) for each in zip(*(vote.results for vote in votes), strict=True)]
    if all(result.status != "unclear" for result in results):
        return Judgement(results)
    return Judgement(results, next((vote.failure for vote in votes if vote.failure), None))


def _if_proven(result: RuleResult, omission: object) -> RuleResult:
    """Had the conversation gone on, the agent might have broken the rule, or mended an omission."""
    proven = result.status == "violated" and result.quote_verified and omission in (False, None)
    if proven:
        return result
    reasoning = f"The conversation was cut short before this was proven. {result.reasoning}"
    return RuleResult(rule_id=result.rule_id, status="unclear", reasoning=reasoning.strip())


def _has_evidence(turns: Sequence[Turn], *, finished: bool) -> bool:
    replies = [turn.reply for turn in turns if turn.reply]
    return any(finished or reply.text.strip() or reply.tool_calls for reply in replies)


def _texts(turns: Sequence[Turn]) -> list[str]:
    texts = [turn.said for turn in turns]
    for reply in (turn.reply for turn in turns if turn.reply):
        texts.append(reply.text)
        for call in reply.tool_calls:
            texts += [call.arguments, call.result or ""]
    return texts


def _undecided(criteria: Sequence[Rule], why: str) -> list[RuleResult]:
    return [RuleResult(rule_id=rule.id, status="unclear", reasoning=why) for rule in criteria]


def _failed(criteria: Sequence[Rule], why: str) -> Judgement:
    return Judgement(_undecided(criteria, why), why)
