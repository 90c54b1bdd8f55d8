"""One side of a comparison: how each rule fared in each scenario, by names that outlive a spec."""

from collections import defaultdict
from collections.abc import Mapping, Set
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from audits.services.reports import report_of
from audits.statistics import Counts
from evals.engine.spec import Spec
from evals.models import Evaluation, RuleResult, Session

Data = dict[str, Any]
# A scenario's name, and a rule's identity.
Key = tuple[str, tuple[object, ...]]


@dataclass(frozen=True)
class Standing:
    evaluation: Evaluation
    report: Data
    rules: dict[Key, Data]
    findings: dict[Key, Data]

    @property
    def spec(self) -> Spec:
        return self.evaluation.spec

    @property
    def dismissed(self) -> set[Key]:
        return {key for key, finding in self.findings.items() if finding["status"] == "dismissed"}

    def active(self, key: Key) -> Data | None:
        finding = self.findings.get(key)
        return finding if finding and finding["active"] else None

    def counts(self, key: Key) -> Counts:
        rule = self.rules.get(key)
        return (rule["passed"], rule["failed"]) if rule else (0, 0)

    def by_scenario(self, shared: Set[Key]) -> dict[str, Counts]:
        """Sessions that passed and failed, had each scenario only its `shared` rules."""
        kept: dict[str, set[str]] = defaultdict(set)
        for key in shared:
            kept[key[0]].add(self.rules[key]["rule_id"])
        counts, narrowed = {}, {}
        for scenario in self.report["scenarios"]:
            name = scenario["name"]
            if len(kept[name]) == len(scenario["rules"]):
                counts[name] = (scenario["passed"], scenario["failed"])
            elif kept[name]:
                narrowed[name] = kept[name]
        return counts | (self._recounted(narrowed) if narrowed else {})

    def _recounted(self, kept: Mapping[str, Set[str]]) -> dict[str, Counts]:
        results = RuleResult.objects.filter(
            session__evaluation=self.evaluation,
            session__kind=Session.Kind.PLANNED,
            session__counted=True,
        ).values_list(
            "session__scenario", "session__slot_id", "session__place", "rule_id", "status"
        )
        sessions: dict[tuple[str, int, int], list[str]] = defaultdict(list)
        for name, slot_id, place, rule_id, status in results.order_by().iterator(20_000):
            if rule_id in kept.get(name, ()):
                sessions[name, slot_id, place].append(status)
        counts: dict[str, Counts] = {}
        for (name, _, _), statuses in sessions.items():
            passed, failed = counts.get(name, (0, 0))
            all_met = statuses.count("met") == len(kept[name])
            counts[name] = (passed + all_met, failed + ("violated" in statuses))
        return counts


def standing_of(evaluation: Evaluation, *, at: datetime) -> Standing:
    report = report_of(evaluation, at=at)
    rules, keys = {}, {}
    for index, scenario in enumerate(report["scenarios"]):
        written = evaluation.spec.scenario(index).rules
        for rule, counts in zip(written, scenario["rules"], strict=True):
            key = keys[scenario["name"], rule.id] = (scenario["name"], rule.identity)
            rules[key] = counts
    findings = {keys[each["scenario"], each["rule_id"]]: each for each in report["findings"]}
    return Standing(evaluation, report, rules, findings)
