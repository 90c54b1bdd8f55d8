"""What besides the agent may explain a difference between two evaluations."""

from collections.abc import Iterable

from audits.reporting.exits import inconclusive
from audits.reporting.wording import line, listed, tally
from audits.services.standings import Standing
from evals.engine.spec import Model, Scenario
from evals.services.respecifying import script_of


def warnings_about(before: Standing, after: Standing) -> list[str]:
    return [*_scenarios(before, after), *_endpoints(before, after), *_runs(before, after)]


def _scenarios(before: Standing, after: Standing) -> list[str]:
    old, new = _by_name(before), _by_name(after)
    both = [name for name in new if name in old]
    reruled = {name for name, _ in before.rules.keys() ^ after.rules.keys()}
    groups: dict[str, Iterable[str]] = {
        "Scenarios differ. Only in A": (name for name in old if name not in new),
        "Scenarios differ. Only in B": (name for name in new if name not in old),
        "Scenarios differ in what the user says or wants": (
            name for name in both if script_of(old[name]) != script_of(new[name])
        ),
        "Scenarios differ in their rules, so only the shared ones are compared": (
            name for name in both if name in reruled
        ),
        "Scenarios differ in the judge's reference": (
            name for name in both if old[name].reference != new[name].reference
        ),
    }
    return [
        f"{lead}: {listed(quoted)}."
        for lead, names in groups.items()
        if (quoted := [f"“{line(name, 60)}”" for name in names])
    ]


def _by_name(side: Standing) -> dict[str, Scenario]:
    return {each.name: side.spec.scenario(index) for index, each in enumerate(side.spec.scenarios)}


def _endpoints(before: Standing, after: Standing) -> list[str]:
    old, new = before.spec, after.spec
    pairs = {"judge": (_model(old.models.judge, judge=True), _model(new.models.judge, judge=True))}
    if any(each.simulated for each in new.scenarios):
        users = [_model(spec.models.user or spec.models.judge, judge=False) for spec in (old, new)]
        pairs["simulated user"] = (users[0], users[1])
    pairs["target"] = (line(old.target.display_name), line(new.target.display_name))
    return [f"The {role} differs: {a} in A, {b} in B." for role, (a, b) in pairs.items() if a != b]


def _model(model: Model | None, *, judge: bool) -> str:
    if model is None:
        return "no model"
    traits = [f"{model.votes} votes"] if judge and model.votes > 1 else []
    traits += [] if model.temperature is None else [f"temperature {model.temperature:g}"]
    return f"{line(model.model)} ({', '.join([f'at {line(model.url)}', *traits])})"


def _runs(before: Standing, after: Standing) -> list[str]:
    said = [
        f"{letter} is {side.report['status']} and too incomplete for a conclusion of its own: "
        f"{tally(side.report['sessions'])}."
        for letter, side in (("A", before), ("B", after))
        if inconclusive(side.report)
    ]
    held_by = {side.report["rejudged_from"] or side.report["eval_id"] for side in (before, after)}
    if len(held_by) == 1:
        said.append("Both judge the same conversations, so the agent itself cannot have changed.")
    return said
