"""Asking a model for an answer that code can use, and counting what that costs."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from evals.engine.chat import Completion, complete
from evals.engine.errors import AgentEvalError, InvalidInput
from evals.engine.network.client import Http
from evals.engine.network.errors import CallError
from evals.engine.spec import Model
from evals.engine.structured import objects_in, whole_object, without_reasoning
from evals.engine.text import shortened
from evals.engine.transcript import Usage

Answer = TypeVar("Answer")
Messages = list[dict[str, str]]

_NAMES_THE_FORMAT = re.compile("response_format|json_schema", re.IGNORECASE)
_WIDE = re.compile("[\u3040-\u9fff\uac00-\ud7af]")
_SMALLEST_CONTEXT = 1024


class ModelError(AgentEvalError):
    """A model could not be reached, or gave no usable answer."""

    code = "model_error"


@dataclass
class Tally:
    """Tokens spent so far. It outlives an ask that fails, so those are counted too."""

    usage: Usage = Usage()  # noqa: RUF009 (frozen)


class Asker:
    """One model with its key. Shared by many sessions; remembers what its server refuses."""

    def __init__(self, http: Http, model: Model, key: str | None) -> None:
        self.model = model
        self._http = http
        self._key = key
        self._takes_format = True

    async def ask(
        self,
        messages: Messages,
        read: Callable[[str | None], Answer],
        tally: Tally,
        *,
        schema: dict[str, Any] | None = None,
        tries: int = 2,
    ) -> Answer:
        """What `read` makes of the model's text, or ModelError.

        When `read` raises InvalidInput, the model is shown that message and asked again.
        """
        asked, problem = messages, None
        for _ in range(tries):
            text = await self._text(asked, schema, tally)
            try:
                return read(text)
            except InvalidInput as error:
                problem = error
            correction = f"That answer cannot be used: {problem}\nGive the whole answer again."
            asked = [
                *messages,
                {"role": "assistant", "content": without_reasoning(text or "") or "(nothing)"},
                {"role": "user", "content": correction},
            ]
        raise ModelError(
            f"{self.model.model} gave no usable answer in {tries} tries: {problem}"
        ) from problem

    async def _text(
        self, messages: Messages, schema: dict[str, Any] | None, tally: Tally
    ) -> str | None:
        try:
            completion = await self._complete(messages, schema)
        except CallError as error:
            tally.usage += error.usage
            raise ModelError(str(error)) from error
        tally.usage += completion.usage
        if cause := _why_unusable(completion, messages):
            raise ModelError(f"{self.model.model} {cause}")
        return completion.text

    async def _complete(self, messages: Messages, schema: dict[str, Any] | None) -> Completion:
        if schema is None or not self._takes_format:
            return await complete(self._http, self.model, self._key, messages)
        wanted = {
            "type": "json_schema",
            "json_schema": {"name": "answer", "strict": True, "schema": schema},
        }
        try:
            return await complete(
                self._http, self.model, self._key, messages, response_format=wanted
            )
        except CallError as error:
            if error.status not in (400, 422) and not _NAMES_THE_FORMAT.search(str(error)):
                raise
        completion = await complete(self._http, self.model, self._key, messages)
        # Only now is the format known to be the cause: a prompt that is too long gets 400 too.
        self._takes_format = False
        return completion


def json_reader(
    key: str, read: Callable[[dict[str, Any]], Answer], *, quoted: Iterable[str] = ()
) -> Callable[[str | None], Answer]:
    """A reader for `Asker.ask` that hands `read` the one JSON object that has `key`.

    `quoted` is the untrusted text in the prompt. An object that the model merely repeats from
    there is not its answer.
    """

    def read_text(text: str | None) -> Answer:
        if text is None:
            raise InvalidInput("the content of the answer is null")
        if (whole := whole_object(text)) is not None and key in whole:
            return read(whole)
        answers = [found for found in objects_in(text) if key in found]
        planted = [found for source in quoted if key in source for found in objects_in(source)]
        answers = [found for found in answers if found not in planted]
        if not answers:
            shown = f"“{shortened(text.strip(), 200)}”" if text.strip() else "an empty answer"
            raise InvalidInput(f'there is no JSON object with "{key}" in {shown}')
        if any(found != answers[0] for found in answers):
            raise InvalidInput(f'there are several JSON objects with "{key}", and they differ')
        return read(answers[0])

    return read_text


def _why_unusable(completion: Completion, messages: Messages) -> str | None:
    """A cause that asking again would not mend."""
    if completion.refusal:
        return f"refused: {shortened(completion.refusal, 300)}"
    if completion.finish_reason == "length":
        return (
            "was cut off at its token limit (finish_reason: length); "
            "raise its max_tokens, max_completion_tokens or context size"
        )
    if completion.finish_reason == "content_filter":
        return "was cut off by its server's content filter (finish_reason: content_filter)"
    read = completion.usage.input
    # Some servers drop what does not fit their context, and answer 200 all the same.
    if read >= _SMALLEST_CONTEXT and read < _fewest_tokens(messages):
        return (
            f"read only {read:,} tokens of a longer prompt, so its server cut the prompt; "
            "raise its context size"
        )
    return None


def _fewest_tokens(messages: Messages) -> int:
    """A floor well under what tokenizers give: they need about a token a word or ideograph."""
    text = " ".join(message["content"] for message in messages)
    return len(text.split()) * 3 // 4 + _WIDE.subn("", text)[1] // 3
