"""Users' JSON Schemas: held to a time limit, and never fetching anything."""

import json
import re
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import cache
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from evals.engine import limits
from evals.engine.checks.patterns import Undecidable, compile_pattern, out_of_time, search
from evals.engine.spec.problems import Wrong
from evals.engine.text import shortened

_FENCED = re.compile(r"```[\w-]*\s(.*)```", re.DOTALL)
_deadline: ContextVar[float] = ContextVar("deadline")
Errors = Iterator[ValidationError]


def check_schema(schema: Any) -> None:
    """Raise `Wrong` unless replies can be checked against `schema`."""
    if not isinstance(schema, dict):
        raise Wrong("must be a JSON Schema, written as a mapping")
    draft = _draft(schema)
    try:
        draft.check_schema(schema, format_checker=None)
    except SchemaError as error:
        message = f"is not valid JSON Schema: {shortened(error.message, 200)}"
        raise Wrong(message, *error.absolute_path) from None
    except RecursionError:
        raise Wrong("is nested too deeply") from None
    root = specification_with(draft.ID_OF(draft.META_SCHEMA)).create_resource(schema)
    try:
        keywords = set(_checked_keywords(root, Registry().resolver_with_root(root)))
    except Wrong:
        raise
    except (Unresolvable, ValueError, TypeError, AttributeError):
        raise Wrong("has a $ref to something outside it; nothing is ever fetched") from None
    # The library would match those patterns itself, with no time limit.
    if {"unevaluatedProperties", "patternProperties"} <= keywords:
        raise Wrong("cannot have both unevaluatedProperties and patternProperties")


def misfit(schema: dict[str, Any], text: str) -> str | None:
    """Why a reply does not fit the schema, or None if it does. A code fence round it is read."""
    fenced = _FENCED.fullmatch(text.strip())
    try:
        value = json.loads(fenced[1] if fenced else text, parse_constant=int)
    except ValueError:
        return "it is not JSON"
    except RecursionError:
        raise Undecidable("its JSON is nested too deeply") from None
    _deadline.set(time.thread_time() + limits.REGEX_SECONDS)
    validator = _limited(_draft(schema))(_without_draft(schema), registry=Registry())
    try:
        error = best_match(validator.iter_errors(value))
    except RecursionError:
        raise Undecidable("the schema refers to itself without end") from None
    except (Unresolvable, ArithmeticError, ValueError, TypeError, AttributeError):
        raise Undecidable("the schema cannot be applied to it") from None
    return shortened(f"at {error.json_path}, {error.message}", 300) if error else None


def _draft(schema: dict[str, Any]) -> Any:
    try:
        draft = validators.validator_for(schema, default=Draft202012Validator)
    except (ValueError, TypeError, AttributeError):
        raise Wrong("must be the URL of a draft of JSON Schema", "$schema") from None
    return draft


def _checked_keywords(resource: Any, resolver: Any) -> Iterator[str]:
    schema = resource.contents
    if not isinstance(schema, dict):
        return
    yield from schema
    for key in schema.keys() & {"$ref", "$dynamicRef"}:
        resolver.lookup(schema[key])
    for pattern in [*schema.get("patternProperties", ()), schema.get("pattern", "")]:
        try:
            compile_pattern(pattern)
        except Wrong as error:
            raise Wrong(f"has a pattern that cannot be used: {error}") from None
    for inner in resource.subresources():
        yield from _checked_keywords(inner, resolver.in_subresource(inner))


def _without_draft(schema: Any) -> Any:
    """At a `$schema` the library goes back to its own validator, which has no time limit."""
    if isinstance(schema, list):
        return [_without_draft(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: value if key in ("const", "enum") else _without_draft(value)
        for key, value in schema.items()
        if not (key == "$schema" and isinstance(value, str))
    }


def _keys(value: Any) -> Any:
    return value if isinstance(value, dict) else ()


@cache
def _limited(draft: Any) -> Any:
    keywords = {**draft.VALIDATORS, **_OWN_KEYWORDS}
    return validators.extend(draft, {name: _timed(apply) for name, apply in keywords.items()})  # type: ignore[no-untyped-call]


def _timed(apply: Callable[..., Any]) -> Callable[..., Any]:
    def timed(*arguments: Any) -> Any:
        _seconds_left()
        return apply(*arguments)

    return timed


def _seconds_left() -> float:
    left = _deadline.get() - time.thread_time()
    if left <= 0:
        raise out_of_time("JSON Schema")
    return left


def _matches(pattern: str, text: str) -> bool:
    return search(pattern, text, seconds=_seconds_left()) is not None


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Errors:
    if isinstance(value, str) and not _matches(pattern, value):
        yield ValidationError(f"{shortened(value, 80)!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, patterns: Any, value: Any, schema: Any) -> Errors:
    for pattern, inner in patterns.items():
        for key in _keys(value):
            if _matches(pattern, key):
                yield from validator.descend(value[key], inner, path=key)


def _additional_properties(validator: Any, inner: Any, value: Any, schema: Any) -> Errors:
    patterns = schema.get("patternProperties", ())
    for key in _keys(value):
        if key in schema.get("properties", ()) or any(_matches(each, key) for each in patterns):
            continue
        if inner is False:
            yield ValidationError(f"{shortened(key, 80)!r} is not an allowed property")
            return
        yield from validator.descend(value[key], inner, path=key)


def _unique_items(validator: Any, wanted: bool, value: Any, schema: Any) -> Errors:
    """The library compares every pair, which takes minutes on a long reply."""
    if wanted and isinstance(value, list) and len(set(map(_hashable, value))) < len(value):
        yield ValidationError("the list has the same item twice")


def _hashable(value: Any) -> object:
    if isinstance(value, dict):
        return frozenset((key, _hashable(item)) for key, item in value.items())
    if isinstance(value, list):
        return "list", *map(_hashable, value)
    return isinstance(value, bool), value


_OWN_KEYWORDS = {
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
    "additionalProperties": _additional_properties,
    "uniqueItems": _unique_items,
}
