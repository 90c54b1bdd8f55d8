"""The real model of the opt-in tests, which `scripts/llama-server` serves."""

import os

import pytest

URL = os.environ.get("AGENTEVAL_TEST_LLAMA_URL", "")

NEEDS_LLAMA = [
    pytest.mark.opt_in,
    pytest.mark.timeout(900),
    pytest.mark.skipif(not URL, reason="set AGENTEVAL_TEST_LLAMA_URL; see scripts/llama-server"),
]


def llama(**options):
    """The spec keys of a target or model on that server."""
    return {"url": URL, "model": "smollm2", "timeout": 400} | options
