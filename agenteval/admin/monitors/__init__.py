"""Monitors, alerts and their channels."""

from agenteval.admin.monitors import alerts, channels, pages  # noqa: F401
