"""The admin. Importing a module here registers its models and pages."""

from agenteval.admin import (  # noqa: F401
    accounts,
    api_keys,
    dashboard,
    decisions,
    details,
    evaluations,
    findings,
    gate_runs,
    monitors,
    review,
    scheduler,
    sessions,
    setup,
    workers,
)
