"""The whole spec."""

from typing import Literal

from evals.engine.spec.base import Part
from evals.engine.spec.endpoints import Endpoint, Models, Target
from evals.engine.spec.plan import Plan, PlannedSlot
from evals.engine.spec.rules import Check, Criterion
from evals.engine.spec.scenario import Scenario
from evals.engine.transcript import Role, Usage


class Budget(Part):
    tokens: int | None = None
    cost: float | None = None


class Spec(Part):
    name: str
    goal: str = ""
    target: Target
    models: Models = Models()
    scenarios: list[Scenario]
    checks: list[Check] = []
    criteria: list[Criterion] = []
    reference: str | None = None
    plan: Plan = Plan()
    budget: Budget = Budget()
    runner: Literal["any", "builtin", "agent"] = "any"

    def scenario(self, index: int) -> Scenario:
        """A scenario that stands alone: its own rules first, then those for every scenario."""
        own = self.scenarios[index]
        shared = {
            "checks": own.checks + self.checks,
            "criteria": own.criteria + self.criteria,
            "reference": own.reference or self.reference,
        }
        given = {name: getattr(own, name) for name in own.model_fields_set}
        return Scenario.model_construct(**given | {k: v for k, v in shared.items() if v})

    @property
    def slots(self) -> list[PlannedSlot]:
        """Every form of plan, as slots in time order."""
        return [PlannedSlot(0, None, self.plan.sessions or len(self.scenarios))]

    @property
    def endpoints(self) -> dict[Role, Endpoint]:
        """Whatever this spec may call, by role. The user model defaults to the judge."""
        every: dict[Role, Endpoint | None] = {
            "target": self.target,
            "judge": self.models.judge,
            "user": self.models.user or self.models.judge,
        }
        return {role: endpoint for role, endpoint in every.items() if endpoint}

    def cost(self, role: Role, usage: Usage) -> float | None:
        """What the tokens cost, or None where the spec gives that role no price."""
        endpoint = self.endpoints.get(role)
        if endpoint is None or endpoint.price is None:
            return None
        return (usage.input * endpoint.price.input + usage.output * endpoint.price.output) / 1e6
