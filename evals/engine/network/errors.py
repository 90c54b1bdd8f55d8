"""The one way in which a call to a target or a model fails."""

from enum import Enum, auto

from evals.engine.errors import AgentEvalError
from evals.engine.transcript import Reply, Usage


class Retry(Enum):
    """Whether another attempt can help, and whether it could deliver a turn twice."""

    NEVER = auto()
    ALWAYS = auto()  # the request was not acted on
    IF_REPEATABLE = auto()  # it may have been


class CallError(AgentEvalError):
    """`status` is that of a refusal over HTTP; `partial` is what the agent had said by then.

    `usage` is what the call cost, also when nothing was said.
    """

    code = "call_failed"

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        partial: Reply | None = None,
        usage: Usage | None = None,
        retry: Retry = Retry.NEVER,
        wait: float | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.partial = partial
        self.usage = usage or Usage()
        self.retry = retry
        self.wait = wait  # seconds that the server asked for
