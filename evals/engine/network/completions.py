"""Reading an OpenAI-compatible chat completion, whole or streamed."""

from typing import Any

from evals.engine.network.documents import (
    as_text,
    complaint,
    dig,
    event_json,
    list_at,
    outline,
    text_at,
    usage_of,
)
from evals.engine.network.draft import Draft
from evals.engine.network.errors import CallError
from evals.engine.network.events import Event
from evals.engine.network.response import Response

PATH = "/chat/completions"


class CompletionReader:
    """Fills a draft. With `refusal_is_text`, a refusal counts as what the agent said."""

    def __init__(self, draft: Draft, *, refusal_is_text: bool = False) -> None:
        self.has_content = False  # an empty string is content, null is not
        self.refusal = ""
        self.finish_reason: str | None = None
        self._draft = draft
        self._refusal_is_text = refusal_is_text
        self._has_choice = False
        self._call_ids: dict[int, str] = {}

    async def read(self, response: Response, *, stream: bool) -> None:
        if not await response.is_stream(expected=stream):
            await response.read_json(self._take_whole)
            return
        self._draft.streamed = True
        done = await response.read_events(self._take_event)
        if not (done or self.finish_reason):
            raise CallError("The stream was cut short: it ended with no finish_reason or [DONE]")
        if not self._has_choice:
            raise CallError("The stream held no `choices`")

    def _take_whole(self, document: Any) -> None:
        message = dig(document, "choices", 0, "message")
        self._take(document, message)
        if not isinstance(message, dict):
            raise CallError(
                f"The response has no `choices[0].message`. Its keys: {outline(document)}"
            )

    def _take_event(self, event: Event) -> bool:
        if event.data.strip() == "[DONE]":
            return True
        document = event_json(event.data)
        if event.name == "error":
            raise CallError(f"The server reported an error: {complaint(document or event.data)}")
        self._take(document, dig(document, "choices", 0, "delta"))
        return False

    def _take(self, document: Any, message: Any) -> None:
        self._draft.usage = usage_of(dig(document, "usage")) or self._draft.usage
        if isinstance(message, dict):
            self._has_choice = True
            self._take_message(message)
        self.finish_reason = text_at(document, "choices", 0, "finish_reason") or self.finish_reason
        failed = dig(document, "error") or dig(document, "object") == "error"
        if failed or self.finish_reason == "error":
            raise CallError(f"The server reported an error: {complaint(document)}")

    def _take_message(self, message: dict[str, Any]) -> None:
        content = message.get("content")
        if isinstance(content, list):
            parts = (part for part in content if dig(part, "type") in ("text", "output_text"))
            content = "".join(text_at(part, "text") for part in parts)
        if content is not None:
            self.has_content = True
            self._draft.add_text(as_text(content))
        if self._refusal_is_text:
            self._draft.add_text(text_at(message, "refusal"))
        else:
            self.refusal += text_at(message, "refusal")
        for position, call in enumerate(list_at(message, "tool_calls")):
            self._take_call(self._call_key(position, call), dig(call, "function"))
        self._take_call("function_call", message.get("function_call"))

    def _call_key(self, position: int, call: Any) -> object:
        if not self._draft.streamed:
            return position
        # Fragments join by index, but some servers give every call index 0, or none.
        index = dig(call, "index")
        index = index if isinstance(index, int) else position
        if index not in self._call_ids or (text_at(call, "id") and dig(call, "function", "name")):
            self._call_ids[index] = text_at(call, "id")
        return index, self._call_ids[index]

    def _take_call(self, key: object, function: Any) -> None:
        name, arguments = text_at(function, "name"), as_text(dig(function, "arguments"))
        if name or arguments:
            self._draft.add_to_tool(key, name=name, arguments=arguments)
