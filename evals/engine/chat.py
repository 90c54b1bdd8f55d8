"""One call to an OpenAI-compatible model: the judge, the simulated user, the planner."""

from dataclasses import dataclass, field
from typing import Any

from evals.engine.network.attempts import attempted
from evals.engine.network.client import Http
from evals.engine.network.completions import PATH, CompletionReader
from evals.engine.network.draft import Draft
from evals.engine.network.request import Request, below, credentials, json_body
from evals.engine.spec import Model
from evals.engine.text import storable
from evals.engine.transcript import Usage

# Sent only when set: each of them is refused by some model.
_OPTIONS = ("temperature", "max_tokens", "max_completion_tokens")


@dataclass(frozen=True)
class Completion:
    text: str | None
    refusal: str | None = None
    finish_reason: str | None = None
    usage: Usage = field(default_factory=Usage)


async def complete(
    http: Http,
    model: Model,
    key: str | None,
    messages: list[dict[str, str]],
    *,
    response_format: dict[str, Any] | None = None,
) -> Completion:
    """Ask the model, with retries. Keys are hidden in what comes back. Raises CallError."""
    http.keep_secret(key)
    options = {name: getattr(model, name) for name in _OPTIONS}
    options["response_format"] = response_format
    body = {"model": model.model, "messages": messages}
    body |= {name: value for name, value in options.items() if value is not None}

    def cleaned(text: str) -> str:
        return storable(http.redact(text))

    async def attempt(draft: Draft) -> Completion:
        request = Request(
            url=below(model.url, PATH),
            home=model.url,
            body=json_body(body),
            credentials=credentials(model.headers, key),
        )
        reader = CompletionReader(draft)
        async with http.open(request) as response:
            await reader.read(response, stream=False)
        return Completion(
            text=cleaned(draft.text) if reader.has_content else None,
            refusal=cleaned(reader.refusal) or None,
            finish_reason=cleaned(reader.finish_reason or "") or None,
            usage=draft.usage,
        )

    return await attempted(http, model, attempt)
