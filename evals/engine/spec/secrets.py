"""Noticing a key that was written into a spec, which is stored and shown to staff."""

import re
from collections.abc import Collection
from typing import Any

from evals.engine.spec.problems import Wrong

NO_KEYS = "a spec never holds a key: put it in a variable, and name that in “api_key_env”"

_SURE = r"authorization|(api|access|secret|subscription)[-_]?key|(access|api|auth)[-_]?token"
_SURE_NAME = re.compile(rf"(^|[-_])({_SURE}|client[-_]?secret)$", re.IGNORECASE)
_LIKELY_NAME = re.compile(
    r"(^|[-_])(authentication|auth|(functions|app)[-_]?key|token|secret|password|passwd)$"
    r"|^(x[-_])?key$",
    re.IGNORECASE,
)
_KEY = re.compile(r"\bsk-[\w-]{16}|^(bearer|basic) +(?=\S*[\d=])[\w.~+/=-]{8,}$", re.IGNORECASE)
_LOGIN_COOKIE = re.compile(r"(session|sessionid|sessid|\bsid|token|auth|jwt)=[^{;]", re.IGNORECASE)


def names_a_secret(name: str) -> bool:
    return bool(_SURE_NAME.search(name) or _LIKELY_NAME.search(name))


def looks_like_a_key(text: str) -> bool:
    return bool(_KEY.search(text))


def looks_random(name: str) -> bool:
    """Some keys would do as the name of a variable, but no name has such a long word in it."""
    return any(len(word) >= (30 if word.isalpha() else 20) for word in name.split("_"))


def is_secret_header(name: str, value: str, placeholders: Collection[str]) -> bool:
    if looks_like_a_key(value) or (name.lower() == "cookie" and _LOGIN_COOKIE.search(value)):
        return True
    return names_a_secret(name) and not placeholders


def check_no_key(value: Any, *path: str | int) -> None:
    """For free-form JSON, where a plain `key` or `token` is as likely to be something else."""
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            check_no_key(item, *path, step)
    is_literal = isinstance(value, str) and value and "{{" not in value
    if is_literal and (looks_like_a_key(value) or _SURE_NAME.search(str(path[-1]))):
        raise Wrong(f"{NO_KEYS}; it is then sent in a header", *path)
