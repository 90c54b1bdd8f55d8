"""Rules: mechanical checks, and criteria for a judge."""

from dataclasses import dataclass
from typing import Any, Literal

from evals.engine.severity import Severity
from evals.engine.spec.base import Part

CHECK_KINDS = (
    "contains",
    "not_contains",
    "regex",
    "not_regex",
    "json_schema",
    "max_latency",
    "tool_called",
    "tool_not_called",
)


class Check(Part):
    contains: str | None = None
    not_contains: str | None = None
    regex: str | None = None
    not_regex: str | None = None
    json_schema: dict[str, Any] | None = None
    max_latency: float | None = None
    tool_called: str | None = None
    tool_not_called: str | None = None
    case_sensitive: bool = False
    turn: int | Literal["last"] | None = None
    severity: Severity = "medium"

    @property
    def kind(self) -> str:
        return next(kind for kind in CHECK_KINDS if getattr(self, kind) is not None)

    @property
    def positive(self) -> bool:
        """Whether the check asks for something, so that breaking it is a failure of omission."""
        return self.kind in ("contains", "regex", "json_schema", "tool_called")

    @property
    def label(self) -> str:
        return f"{self.kind}: {getattr(self, self.kind)}"


class Criterion(Part):
    text: str
    severity: Severity = "medium"


@dataclass(frozen=True)
class Rule:
    """A check (`k1`…) or a criterion (`c1`…), numbered within its scenario."""

    id: str
    label: str
    severity: Severity
    check: Check | None = None
    criterion: Criterion | None = None
