"""Setting evaluations up by forms."""

from agenteval.admin.setup import drafting, pages, saved, trials  # noqa: F401
