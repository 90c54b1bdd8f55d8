"""What a spec calls over HTTP: the target, and the models that judge and play the user."""

from typing import Any, Literal

from evals.engine.spec.base import Part


class Price(Part):
    """Per million tokens."""

    input: float = 0.0
    output: float = 0.0


class Endpoint(Part):
    url: str
    api_key_env: str | None = None
    headers: dict[str, str] = {}
    timeout: float = 60.0
    retries: int = 2
    price: Price | None = None


class Model(Endpoint):
    model: str
    timeout: float = 120.0
    votes: int = 1


class Models(Part):
    judge: Model | None = None
    user: Model | None = None


class Target(Endpoint):
    name: str = ""
    kind: Literal["openai", "http", "dify", "a2a", "openclaw"] = "openai"
    model: str | None = None
    system: str | None = None
    stream: bool = False
    rate_limit: str | None = None
    body: Any = None
    reply: str | None = None
    conversation_id: str | None = None
    inputs: dict[str, Any] = {}
    user: str = "agenteval"

    @property
    def display_name(self) -> str:
        return self.name or self.model or self.url

    @property
    def request_interval(self) -> float:
        """The least seconds between two requests under `rate_limit`; 0 without one."""
        if not self.rate_limit:
            return 0.0
        count, unit = self.rate_limit.split("/")
        return {"s": 1, "m": 60, "h": 3600}[unit[0]] / float(count)
