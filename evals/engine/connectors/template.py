"""Filling the JSON structure that is the `body` of an `http` target."""

from collections.abc import Mapping
from typing import Any

from evals.engine.network.request import PLACEHOLDER, filled


def placeholders(template: Any) -> set[str]:
    """The names that a structure's strings hold."""
    if isinstance(template, str):
        return set(PLACEHOLDER.findall(template))
    if isinstance(template, dict):
        template = list(template.values())
    return set().union(*map(placeholders, template)) if isinstance(template, list) else set()


def rendered(template: Any, values: Mapping[str, Any]) -> Any:
    """Put values into the parsed structure, once, so no text can break or extend it.

    A string that is one placeholder and nothing else takes the value with its type. As an item of
    a list, the history takes that item's place with all its messages.
    """
    if isinstance(template, dict):
        return {name: rendered(item, values) for name, item in template.items()}
    if isinstance(template, list):
        items = []
        for item in template:
            value = rendered(item, values)
            items += value if isinstance(item, str) and isinstance(value, list) else [value]
        return items
    if not isinstance(template, str):
        return template
    if (whole := PLACEHOLDER.fullmatch(template)) and whole[1] in values:
        return values[whole[1]]
    used = placeholders(template) & values.keys()
    return filled(template, {name: _within_text(values[name]) for name in used})


def _within_text(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(f"{message['role']}: {message['content']}" for message in value)
    return str(value)
