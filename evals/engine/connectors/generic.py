"""`kind: http`, any JSON endpoint: `body` says what to send, `reply` where the answer is."""

from typing import Any

import jmespath

from evals.engine.connectors.call import Call
from evals.engine.connectors.template import placeholders, rendered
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
from evals.engine.transcript import Reply


async def send(call: Call) -> Reply:
    target = call.target
    used = placeholders([target.body, target.headers])
    ids = {
        "session_id": call.conversation.session_id,
        "conversation_id": call.state.get("conversation_id", ""),
    }
    history = call.history()
    if history and target.conversation_id and "conversation_id" in used - call.state.keys():
        # Going on would start a new conversation, and blame the agent for forgetting.
        raise CallError(
            f"`conversation_id: {target.conversation_id}` matched no string or number in the "
            "earlier responses, so the conversation cannot be continued"
        )
    if "message" not in used:
        history.append({"role": "user", "content": call.text})
    body = rendered(target.body, {**ids, "message": call.text, "history": history})

    async def attempt(draft: Draft) -> None:
        headers = {"Accept": "text/event-stream, */*"} if target.stream else {}
        async with call.open(target.url, body, headers=headers) as response:
            await _Answer(call, draft).read(response)

    # With no id and no cookie, the target has nothing to keep a history under.
    return await call.deliver(
        attempt, repeatable=lambda: not (used & ids.keys() or "cookies" in call.state)
    )


class _Answer:
    def __init__(self, call: Call, draft: Draft) -> None:
        self._call = call
        self._draft = draft
        self._expression = call.target.reply
        self._is_plain = False  # the body, or each event, is the text itself
        self._matched = False
        self._outlines: dict[str, None] = {}

    async def read(self, response: Response) -> None:
        self._is_plain = self._expression == "@" and not response.says_json
        if await response.is_stream(expected=self._call.target.stream):
            self._draft.streamed = True
            await response.read_events(self._take_event)
        elif self._is_plain:
            await self._read_plain(response)
        else:
            await response.read_json(self._take)
        if not self._matched:
            raise CallError(
                f"`reply: {self._expression}` matches nothing in the response. "
                f"Its keys: {'; '.join(self._outlines) or 'none'}"
            )

    async def _read_plain(self, response: Response) -> None:
        try:
            await response.text()
        finally:
            if not response.is_page:
                self._draft.add_text(response.text_so_far())
        if response.is_page:
            raise CallError(f"Expected a reply, but got {response.described()}")
        self._matched = True

    def _take_event(self, event: Event) -> bool:
        if event.data.strip() == "[DONE]":
            return True
        document = None if self._is_plain else event_json(event.data)
        if "error" in (event.name, dig(document, "event"), dig(document, "type")):
            raise CallError(f"The target reported an error: {complaint(document or event.data)}")
        if self._is_plain and event.name in ("", "message"):
            self._matched = True
            self._draft.add_text(event.data)
        elif document is not None:
            self._take(document)
        return False

    def _take(self, document: Any) -> None:
        draft = self._draft
        self._call.remember("conversation_id", _search(self._call.target.conversation_id, document))
        draft.usage = usage_of(dig(document, "usage")) or draft.usage
        self._take_tool_calls(document)
        found = _search(self._expression, document)
        if isinstance(found, list) and all(isinstance(item, str) for item in found):
            found = ("" if draft.streamed else "\n").join(found) if found else None
        # In a stream, false is what a filter such as `type == 'delta' && text` gives for the rest.
        if found is not None and not (draft.streamed and found is False):
            self._matched = True
            draft.add_text(as_text(found))
        elif not self._matched and len(self._outlines) < 5:
            self._outlines[outline(document)] = None
        if dig(document, "error") and (draft.streamed or not found):
            keys = "" if draft.streamed else f". The response's keys: {outline(document)}"
            raise CallError(f"The target reported an error: {complaint(document)}{keys}")

    def _take_tool_calls(self, document: Any) -> None:
        for entry in list_at(document, "tool_calls"):
            function = dig(entry, "function") or entry
            if name := text_at(function, "name"):
                self._draft.set_tool(
                    text_at(entry, "id") or object(),
                    name=name,
                    arguments=as_text(function.get("arguments", function.get("args"))),
                    result=as_text(dig(entry, "result")) or None,
                )


def _search(expression: str | None, document: Any) -> Any:
    if not expression:
        return None
    try:
        return jmespath.search(expression, document)
    except (ValueError, TypeError, OverflowError):  # a function met a value of another type
        return None
