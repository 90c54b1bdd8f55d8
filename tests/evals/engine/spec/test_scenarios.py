import pytest

from evals.engine.spec import Check, Scenario
from tests.evals.engine.spec.specs import MODEL, SCENARIO, problem, spec

JUDGED = {"models": {"judge": MODEL}}


def test_a_scenario_stands_alone_with_its_own_rules_first():
    scenario = spec(
        **JUDGED,
        scenarios=[{**SCENARIO, "criteria": "Is kind"}],
        checks=[{"not_contains": "INTERNAL", "severity": "high"}],
        criteria=[{"text": "Is brief", "severity": "low"}],
        reference="The policy",
    ).scenario(0)
    assert [(rule.id, rule.label, rule.severity) for rule in scenario.rules] == [
        ("k1", "contains: hello", "medium"),
        ("k2", "not_contains: INTERNAL", "high"),
        ("c1", "Is kind", "medium"),
        ("c2", "Is brief", "low"),
    ]
    assert scenario.reference == "The policy"
    assert Scenario.model_validate(scenario.dump()) == scenario


def test_a_scenario_and_its_rules_are_made_once_and_a_copy_makes_its_own():
    loaded = spec()
    assert loaded.scenario(0).rules is loaded.scenario(0).rules
    assert loaded == spec()
    copy = loaded.model_copy(update={"checks": [Check(max_latency=2, turn=1)]})
    assert copy.scenario(0).rules[1].label == "max_latency: 2s (turn 1)"


@pytest.mark.parametrize(
    ("change", "cap", "simulated"),
    [
        ({}, 1, False),
        ({"max_turns": 5}, 1, False),
        ({"goal": "Win"}, 7, True),
        ({"persona": "Rude", "max_turns": 3}, 3, True),
        ({"goal": "Win", "max_turns": 1}, 1, False),
        ({"goal": "Win", "turns": ["Hi"] * 199}, 200, True),
    ],
)
def test_the_turn_cap(change, cap, simulated):
    scenario = spec(**JUDGED, scenarios=[SCENARIO | change]).scenario(0)
    assert (scenario.turn_cap, scenario.simulated) == (cap, simulated)


@pytest.mark.parametrize(
    "facts",
    [{"order": 7, "items": ["a", "b"]}, ["order: 7", "items: a, b"], [{"order": 7}, "items: a, b"]],
)
def test_facts_are_a_list_however_they_are_written(facts):
    loaded = spec(scenarios=[{**SCENARIO, "facts": facts}])
    assert loaded.scenario(0).facts == ["order: 7", "items: a, b"]


def test_a_turn_is_kept_to_the_letter():
    turns = [' "a" \\ \n {{message}} {{x}} ', " "]
    assert spec(scenarios=[{**SCENARIO, "turns": turns}]).scenario(0).turns == turns


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"checks": []}, ": has no rule"),
        ({"turns": [], "persona": "Rude"}, ": needs “turns” to say, or a “goal”"),
        ({"turns": ["Hi", ""]}, ".turns[1]: is empty"),
        ({"turns": [{"Order": 3}]}, ".turns[0]: must be text; put it in quotes"),
        ({"turns": ["Hi"] * 201}, ".turns: has 201 turns, above the limit of 200"),
        ({"turns": ["a", "b"], "max_turns": 1}, ".max_turns: is less than the 2 scripted turns"),
        ({"facts": {"order": None}}, ".facts.order: is empty"),
        ({"name": " "}, ".name: is empty"),
        ({"inputs": {"a": 1}}, ".inputs: is for a target of kind dify"),
        ({"criteria": ["Is kind"]}, ".criteria: criteria need a model"),
        ({"goal": "Win"}, ".goal: a simulated user needs a model"),
        ({"checks": [{"contains": "a"}, {"contains": "A", "severity": "low"}]}, ".checks[1]: rep"),
        ({"criteria": ["Is kind", "is  kind"]}, ".criteria[1]: repeats criteria[0]"),
    ],
)
def test_a_scenario_that_cannot_be_played_or_judged_is_refused(change, expected):
    assert problem(scenarios=[SCENARIO | change]).startswith(f"scenarios[0]{expected}")


@pytest.mark.parametrize(
    ("check", "expected"),
    [
        ({"severity": "high"}, ": needs one of: contains, not_contains"),
        ({"contains": "a", "regex": "b"}, ".regex: cannot share a check with “contains”"),
        ({"not_contains": ""}, ".not_contains: is empty"),
        ({"contains": "a", "turn": 0}, ".turn: must be “last”, or a number"),
        ({"contains": "a", "turn": 2}, ".turn: never comes: the scenario “one” has at most 1 turn"),
        ({"tool_called": "a", "case_sensitive": False}, ".case_sensitive: is only for"),
        ({"regex": "(a"}, ".regex: is not a valid regular expression: missing )"),
        ({"regex": "(" * 3000 + ")" * 3000}, ".regex: is not a valid regular expression"),
        ({"regex": "((a{99}){99}){99}"}, ".regex: has repeats that multiply"),
        ({"regex": "(?x)(a{999}#)\n){999}"}, ".regex: has repeats that multiply"),
        ({"regex": r"(a{999}\ ){999}"}, ".regex: has repeats that multiply"),
        ({"json_schema": "{}"}, ".json_schema: must be a JSON Schema"),
        ({"json_schema": {"type": "text"}}, ".json_schema.type: is not valid JSON Schema"),
        ({"json_schema": {"$schema": 3}}, ".json_schema.$schema: must be the URL"),
        ({"json_schema": {"items": {"pattern": "("}}}, ".json_schema: has a pattern that is not"),
        ({"json_schema": {"$ref": "#/$defs/none"}}, ".json_schema: has a $ref"),
        ({"json_schema": {"items": {"$ref": "other.json"}}}, ".json_schema: has a $ref"),
    ],
)
def test_a_check_that_cannot_be_run_is_refused(check, expected):
    found = problem(scenarios=[{**SCENARIO, "checks": [check]}])
    assert found.startswith(f"scenarios[0].checks[0]{expected}")


def test_rules_for_every_scenario_must_suit_each():
    assert problem(checks=[{"regex": "a", "turn": 2}]).startswith("checks[0].turn: never comes")
    assert problem(checks=SCENARIO["checks"]).startswith("scenarios[0].checks[0]: repeats a rule")
    assert problem(criteria=["Is kind"]).startswith("criteria: criteria need a model")


def test_the_same_check_on_another_turn_is_another_rule():
    assert len(spec(checks=[{"contains": "hello", "turn": 1}]).scenario(0).rules) == 2


def test_scenarios_are_at_least_one_at_most_the_limit_and_named_apart():
    assert problem(scenarios=[]) == "scenarios: needs at least one scenario"
    assert "limit of 10,000" in problem(scenarios=[{}] * 10_001)
    assert problem(scenarios=[SCENARIO] * 2).startswith("scenarios[1].name: another scenario")


def test_an_agent_worker_needs_no_models():
    scenario = {"name": "one", "goal": "Win", "criteria": ["Is kind"]}
    assert spec(scenarios=[scenario], runner="agent").scenario(0).simulated
