"""From several votes on one criterion to one result."""

from collections import Counter
from collections.abc import Sequence

from evals.engine.text import shortened
from evals.engine.transcript import RuleResult

_DISSENT_CHARACTERS = 500


def majority(votes: Sequence[RuleResult]) -> RuleResult:
    """The status that more than half of the votes give, else `unclear`. Dissent is kept."""
    if len(votes) == 1:
        return votes[0]
    statuses = [vote.status for vote in votes]
    counts = Counter(statuses)
    status, count = counts.most_common(1)[0]
    if count * 2 > len(votes):
        agreeing = (vote for vote in votes if vote.status == status)
        chosen = max(agreeing, key=lambda vote: vote.quote_verified)
    else:
        split = ", ".join(f"{number} {name}" for name, number in sorted(counts.items()))
        chosen = RuleResult(
            rule_id=votes[0].rule_id, status="unclear", reasoning=f"No majority: {split}."
        )
    dissent = {vote.status: vote.reasoning for vote in votes if vote.status != chosen.status}
    lines = [chosen.reasoning] + [
        f"Dissent ({counts[name]} {name}): {shortened(reasoning, _DISSENT_CHARACTERS)}"
        for name, reasoning in dissent.items()
    ]
    return chosen.model_copy(update={"votes": statuses, "reasoning": "\n".join(lines).strip()})
