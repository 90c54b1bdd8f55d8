"""Where a dive stands: the sessions that it runs next, or how it ended."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import ceil

from evals.engine.dive.design import next_conversations
from evals.engine.dive.evidence import Evidence
from evals.engine.dive.question import Question, find_question, greetings_due
from evals.engine.dive.search import Search, Turns, chance_of_misses, rate_weights
from evals.engine.dive.shapes import Conclusion, Origin, Purpose, Step, Trial

REPLAYS = 5  # and as many again, if none of them fails
CONTROLS = 5
WORDINGS = 5
WIDEST_ROUND = 40
SURE = 0.98  # that no turn can go: shrinking stops here
ENOUGH = 0.8  # or here, when the budget is nearly spent
GONE = 0.02  # controls that pass against these odds show that the fault has gone
DRY_SPELL = 20  # trials without a failure, after which a control checks that the fault is there
ERRORS_IN_A_ROW = 10
RES = 3
WID = 4


@dataclass(frozen=True)
class Standing:
    conclusion: Conclusion  # were the dive to end now
    steps: list[Step] = field(default_factory=list)
    search: Search | None = None  # None until a replay has failed


def next_steps(origin: Origin, trials: Sequence[Trial], *, budget: int) -> list[Step]:
    """The next round, whose steps may run at once. Empty: the dive is over.

    Pure. Call it when no step is outstanding, with every trial so far in step order.
    """
    return standing(Evidence(origin, trials), budget=budget).steps


def standing(evidence: Evidence, *, budget: int) -> Standing:
    left = max(budget - len(evidence.trials), 0)
    now = _shrinking(evidence, budget) if evidence.tally("reproduce").failed else None
    now = now or _reproducing(evidence, left)
    if now.conclusion != "unfinished":
        return Standing(now.conclusion, now.steps[:left], now.search)
    recent = [trial.status for trial in evidence.trials[-ERRORS_IN_A_ROW:]]
    if recent == ["unclear"] * ERRORS_IN_A_ROW:
        return Standing("errors", search=now.search)
    return Standing("unfinished" if left else "budget_ended", now.steps[:left], now.search)


def _reproducing(evidence: Evidence, left: int) -> Standing:
    begun, tried = evidence.count("reproduce"), evidence.tally("reproduce").tried
    if not evidence.whole or (begun and not left) or begun >= 2 * REPLAYS:
        return Standing("not_reproduced" if tried * 2 > begun else "errors")
    steps = _steps("reproduce", [evidence.whole] * REPLAYS)
    return Standing("unfinished", steps + greetings_due(evidence))


def _shrinking(evidence: Evidence, budget: int) -> Standing:
    left = budget - len(evidence.trials)
    question = find_question(evidence, budget=budget)
    search = _search(evidence, question)
    if question.to_try:
        return Standing("unfinished", _steps("shrink", question.to_try), search)
    controls = [trial.status for trial, turns in evidence.controls if turns == search.best]
    if controls and "violated" not in controls:
        return _in_doubt(evidence, search, left)

    reserve = 1 if search.rate > 0.9 else RES
    spare = left - reserve - (3 if evidence.origin.can_reword else 0)
    tried_all = search.blocked.issuperset(search.untried)
    if tried_all and search.confidence >= (SURE if spare > 0 and not controls else ENOUGH):
        if not controls:
            return Standing("unfinished", _closing(evidence, search, left), search)
        if search.blocked:
            return Standing("errors", search=search)
        return Standing(_success(evidence, question, search), _vary(evidence, search), search)
    if left <= 1 or not any(sample.hit for sample in search.samples[-DRY_SPELL:]):
        return Standing("unfinished", _steps("control", [search.best] * 2), search)
    width = min(ceil(left * search.rate / WID), WIDEST_ROUND, max(left - reserve, 1))
    to_try = next_conversations(search, width=width, sure=SURE)
    return Standing("unfinished", _steps("shrink", to_try), search)


def _search(evidence: Evidence, question: Question) -> Search:
    samples = [sample for sample in evidence.samples if question.pinned <= sample.turns]
    if question.omission:  # it shows at no turn in particular
        samples = [sample._replace(at=None) for sample in samples]
    failed_turn = evidence.origin.failed_turn
    known = failed_turn and failed_turn - 1 in evidence.read and not question.omission
    seen_at = failed_turn - 1 if failed_turn and known else None
    return Search(samples, question.pinned, seen_at, evidence.erring)


def _closing(evidence: Evidence, search: Search, left: int) -> list[Step]:
    """Controls, which also measure the repro's own rate, and wordings if there is room."""
    wordings = _vary(evidence, search)
    needed = 1 if search.rate > 0.9 else RES
    count = min(max(left - len(wordings), needed, left // 3), CONTROLS)
    return _steps("control", [search.best] * count) + wordings


def _vary(evidence: Evidence, search: Search) -> list[Step]:
    if not evidence.origin.can_reword or evidence.count("vary"):
        return []
    keep = sorted(search.best)
    return [Step(purpose="vary", keep=keep, wording=n) for n in range(1, WORDINGS + 1)]


def _in_doubt(evidence: Evidence, search: Search, left: int) -> Standing:
    """No control has failed. That is luck, or the fault has gone, or the repro was a fluke."""
    passed = sum(trial.status == "met" for trial, _ in evidence.controls)
    before = search.misses[frozenset()] - passed
    if chance_of_misses(rate_weights(len(search.hits), before), passed) > GONE:
        return Standing("unfinished", _steps("control", [search.best] * 3), search)
    rechecked = any(turns == evidence.read for _, turns in evidence.controls)
    if left > 0 and not rechecked:
        return Standing("unfinished", _steps("control", [evidence.read] * 3), search)
    return Standing("went_away", search=search)


def _success(evidence: Evidence, question: Question, search: Search) -> Conclusion:
    if not question.found:
        return "omission"
    return "irreducible" if search.best == evidence.whole else "shrunk"


def _steps(purpose: Purpose, conversations: Iterable[Turns]) -> list[Step]:
    return [Step(purpose=purpose, keep=sorted(turns)) for turns in conversations]
