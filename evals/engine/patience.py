"""How long a healthy session may go without a new turn."""

from evals.engine.limits import RETRY_WAIT_SECONDS
from evals.engine.spec import Endpoint, Spec

# A model whose answer cannot be read is asked again, and a refused `response_format` costs a call.
_ASKS = 3


def call_seconds(endpoint: Endpoint) -> float:
    """The longest that one call can take, with every retry and wait."""
    return endpoint.timeout * (endpoint.retries + 1) + RETRY_WAIT_SECONDS * endpoint.retries


def turn_seconds(spec: Spec) -> float:
    """The longest between two turns, or between the last turn and the verdict."""
    queue = spec.target.request_interval * spec.plan.concurrency * (spec.target.retries + 1)
    votes = spec.models.judge.votes if spec.models.judge else 1
    calls = {"target": 1, "user": _ASKS, "judge": _ASKS * votes}
    return queue + sum(calls[role] * call_seconds(at) for role, at in spec.endpoints.items())
