"""Reviewing verdicts and findings, and comparing evaluations."""

from agenteval.admin.review import agreement, compare, findings, queue, records, verdicts

__all__ = ["agreement", "compare", "findings", "queue", "records", "verdicts"]
