"""A Dify chat, agent or chatflow app. It keeps the history, so it gets only the new turn."""

from contextlib import suppress
from typing import Any

from evals.engine.connectors.call import Call
from evals.engine.network.documents import (
    as_text,
    complaint,
    dig,
    event_json,
    outline,
    parse_json,
    text_at,
    usage_of,
)
from evals.engine.network.draft import Draft
from evals.engine.network.errors import CallError
from evals.engine.network.events import Event
from evals.engine.network.request import below
from evals.engine.transcript import Reply

_TOOL_LABEL = "CALL "


async def send(call: Call) -> Reply:
    body = {
        "inputs": {**call.target.inputs, **call.conversation.inputs},
        "query": call.text,
        "user": call.user,
        "conversation_id": call.state.get("conversation_id", ""),
        "response_mode": "streaming",  # agent apps have no other mode
    }

    async def attempt(draft: Draft) -> None:
        answer = _Answer(call, draft)
        async with call.open(below(call.target.url, "/chat-messages"), body) as response:
            if not await response.is_stream(expected=True):
                return await response.read_json(answer.take_whole)
            draft.streamed = True
            await response.read_events(answer.take_event)
        if not answer.ended:
            raise CallError("The stream was cut short: it ended with no message_end event")
        return None

    return await call.deliver(attempt, repeatable=lambda: False)


class _Answer:
    def __init__(self, call: Call, draft: Draft) -> None:
        self.ended = False
        self._call = call
        self._draft = draft
        self._agent_spoke = False
        self._in_workflow = False

    def take_whole(self, document: Any) -> None:
        if not isinstance(dig(document, "answer"), str):
            raise CallError(f"The response has no `answer`. Its keys: {outline(document)}")
        self._take_text("message", document["answer"])
        self._take_ids_and_usage(document)

    def take_event(self, event: Event) -> bool:
        document = event_json(event.data)
        kind = text_at(document, "event") or event.name
        self._take_ids_and_usage(document)
        if kind == "error":
            raise CallError(f"Dify reported an error: {complaint(document or event.data)}")
        if kind in ("message", "agent_message", "message_replace"):
            self._take_text(kind, text_at(document, "answer"))
        elif kind == "agent_thought":
            self._take_thought(document)
        elif kind == "message_end":
            self.ended = True
        elif kind in ("human_input_required", "workflow_paused"):
            raise CallError("Dify's workflow is paused: it waits for a person to fill in a form")
        elif kind == "agent_log":
            self._take_agent_log(dig(document, "data"))
        else:
            self._take_workflow_event(kind, dig(document, "data"))
        # A chatflow says whether it failed only after message_end.
        return self.ended and not self._in_workflow

    def _take_ids_and_usage(self, document: Any) -> None:
        self._call.remember("conversation_id", dig(document, "conversation_id"))
        self._draft.usage = usage_of(dig(document, "metadata", "usage")) or self._draft.usage

    def _take_text(self, kind: str, text: str) -> None:
        # After an agent's chunks, a `message` repeats the whole answer.
        if kind == "message_replace" or (kind == "message" and self._agent_spoke and text):
            self._draft.set_text(text)
        else:
            self._draft.add_text(text)
        self._agent_spoke |= kind == "agent_message"

    def _take_thought(self, thought: Any) -> None:
        """A step of an agent. It is sent again, under the same id, as it gains its results."""
        step = as_text(dig(thought, "id") or dig(thought, "position"))
        names = [name.strip() for name in text_at(thought, "tool").split(";") if name.strip()]
        arguments, results = (_by_tool(thought, field) for field in ("tool_input", "observation"))
        for place, name in enumerate(names):
            self._draft.set_tool(
                (step, place),
                name=name,
                arguments=as_text(arguments.get(name, arguments[""])),
                result=as_text(results.get(name, results[""])) or None,
            )

    def _take_agent_log(self, log: Any) -> None:
        """A step of a chatflow's Agent node, sent as it starts and again as it ends."""
        label = text_at(log, "label")
        if not label.startswith(_TOOL_LABEL):
            return
        output = dig(log, "data", "output")
        # The function-calling strategy puts both inside `output`; ReAct has only the result there.
        arguments = dig(output, "tool_call_input") or dig(log, "data", "tool_call_args")
        result = dig(output, "tool_response") if isinstance(output, dict) else output
        self._draft.set_tool(
            as_text(log.get("id")),
            name=label.removeprefix(_TOOL_LABEL),
            arguments=as_text(arguments),
            result=as_text(result or log.get("error")) or None,
        )

    def _take_workflow_event(self, kind: str, data: Any) -> None:
        if kind in ("workflow_started", "workflow_finished"):
            self._in_workflow = kind == "workflow_started"
            if dig(data, "status") in ("failed", "stopped"):
                raise CallError(f"Dify's workflow {data['status']}: {text_at(data, 'error')}")
        elif kind == "node_finished" and dig(data, "node_type") == "tool":
            self._draft.set_tool(
                as_text(data.get("id")),
                name=text_at(data, "title"),
                arguments=as_text(data.get("inputs")),
                result=as_text(data.get("outputs") or data.get("error")) or None,
            )


def _by_tool(thought: Any, field: str) -> dict[str, Any]:
    """A field that is usually JSON keyed by tool. The key "" has it whole, for when it is not."""
    whole = parsed = dig(thought, field)
    if isinstance(whole, str):
        with suppress(ValueError):
            parsed = parse_json(whole)
    return {**(parsed if isinstance(parsed, dict) else {}), "": whole}
