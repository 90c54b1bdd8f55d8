import datetime
import json

import pytest

from evals.engine import limits
from evals.engine.errors import Exit
from evals.engine.spec import Check, Scenario
from evals.engine.spec.loading import load_spec, parse_part, parse_spec, spec_yaml
from tests.evals.engine.spec.specs import (
    HEAD,
    HTTP,
    SCENARIO,
    data,
    parse,
    problem,
    refused,
    spec,
    with_check,
)


def test_an_unknown_key_is_named_with_file_line_path_and_nearest_name():
    error = refused(parse, with_check("contians: hello"))
    message = "unknown key; did you mean “contains”?"
    path = "scenarios[0].checks[0].contians"
    assert str(error) == f"bot.yaml:7: {path}: {message}"
    assert error.details == [{"file": "bot.yaml", "line": 7, "path": path, "message": message}]
    assert (error.code, error.exit_code) == ("invalid_spec", Exit.BAD_INPUT)


def test_a_misspelt_key_is_not_also_reported_as_missing():
    error = refused(parse, with_check("contains: a").replace("target:", "traget:"))
    assert str(error) == "bot.yaml:2: traget: unknown key; did you mean “target”?"


def test_problems_come_together_in_the_order_of_their_lines():
    text = "runner: agnet\n" + with_check("contains: a\n        severity: hihg")
    assert str(refused(parse, text)).splitlines() == [
        "bot.yaml:1: runner: is not a known value; did you mean “agent”?",
        "bot.yaml:9: scenarios[0].checks[0].severity: is not a known value; did you mean “high”?",
    ]


def test_a_flood_of_problems_is_cut_and_counted():
    error = refused(spec, scenarios=[{**SCENARIO, "colour": 1}] * 50)
    assert len(error.details) == 20
    assert str(error).endswith("and 30 more problems")


@pytest.mark.parametrize(
    "typed",
    ["30", "no", "Off", "true", "1:30", "2024-01-02", "2024-13-45", "1.50", "007",
     "0x1F", "1e3", "1_000", ".inf", "null", "~", "=", "天气"],
)  # fmt: skip
def test_a_text_field_gets_the_text_as_typed(typed):
    loaded = parse(with_check(f"contains: {typed}"))
    text = loaded.scenarios[0].checks[0].contains
    assert (text, type(text)) == (typed, str)
    assert parse(spec_yaml(loaded)) == loaded


def test_free_form_json_has_only_the_types_of_json():
    body = "{q: '{{message}}', n: 3, x: 1.5, ok: true, none: null, no: no, z: 007, d: 2024-01-02, s: '3', e: '1e3'}"  # noqa: E501
    target = f"target: {{kind: http, url: 'http://h', reply: a, body: {body}}}"
    loaded = parse(with_check("contains: a").replace(HEAD.splitlines()[1], target))
    assert loaded.target.body == {
        "q": "{{message}}",
        "n": 3,
        "x": 1.5,
        "ok": True,
        "none": None,
        "no": "no",
        "z": "007",
        "d": "2024-01-02",
        "s": "3",
        "e": "1e3",
    }
    assert parse(spec_yaml(loaded)) == loaded


def test_keys_and_fixed_values_may_be_in_any_case():
    shouted = with_check("Not-Contains: a\n        SEVERITY: High\n        Turn: LAST")
    plain = with_check("not_contains: a\n        severity: high\n        turn: last")
    assert parse(shouted.replace("target", "Target").replace("url", "URL")) == parse(plain)


def test_a_problem_under_a_key_in_other_case_still_has_its_line():
    text = with_check("contains: a\n        Severity: bad").replace("scenarios", "SCENARIOS")
    assert refused(parse, text).details[0]["line"] == 8


@pytest.mark.parametrize(
    ("check", "line", "words"),
    [
        ("contains: a\n        contains: b", 8, "given twice, first on line 7"),
        ("contains: a\n        Contains: b", 8, "given twice"),
        ("contains: #1 seller", 7, "begins with # in quotes"),
        ("contains: '  '", 7, "is empty"),
        ("contains: [a, b]", 7, "must be text"),
        ("contains: {{message}}", 7, "begins with {{ in quotes"),
        ("contains: *bold*", 7, "not valid YAML"),
        ("contains: *bold", 7, "begins with * in quotes"),
        ("contains: !!python/object/apply:os.getcwd []", 7, "tags are not read"),
        ("{contains: red, green}", 7, "has a comma in quotes"),
        ("contains: Total: 3", 7, "has “: ” in quotes"),
        ('regex: "\\d+"', 7, "single quotes"),
        ("contains: a\n\tseverity: low", 8, "spaces, not tabs"),
        ("contains: a\n        severity：low\n        turn: 1", 9, "plain colon"),
        ("contains: a\n```", 8, "code fence"),
        ('contains: "a\\0"', 7, "NUL"),
        ("contains: a\x00", 7, "U+0000"),
        ("contains: a\ud800", 7, "U+D800"),
        ("contains: a\n---\nname: b", 9, "second YAML document"),
        ("&a [*a]", 7, "no finished anchor"),
        ("{<<: text}", 7, "only a mapping"),
        ("max_latency: .nan", 7, "length of time"),
        ("json_schema: {maximum: .inf}", 7, "finite"),
        ("[" * 100_000, 7, "64 levels"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_yaml_slip_is_refused_on_its_line(check, line, words):
    [detail] = refused(parse, with_check(check)).details
    assert detail["line"] == line
    assert words in detail["message"]


@pytest.mark.parametrize("text", ["", "\n# nothing\n", "---\n"])
def test_an_empty_spec_points_to_init(text):
    assert "agenteval init" in str(refused(parse, text))


@pytest.mark.parametrize("text", ["just words", "- a\n- b", "3"])
def test_a_spec_is_a_mapping(text):
    assert "must be a mapping" in str(refused(parse, text))


def test_anchors_and_merges_are_read():
    shared = "x-base: &base {contains: a, severity: high}\n"
    [check] = parse(shared + with_check("{<<: *base, contains: b}")).scenarios[0].checks
    assert (check.contains, check.severity) == ("b", "high")


def test_a_key_with_no_value_is_a_key_left_out():
    plain = with_check("contains: a")
    assert parse(plain + "plan:\nmodels: null\ncriteria: ~\n---\n") == parse(plain)


def test_aliases_count_towards_the_size_as_if_written_out():
    levels = [f"x-0: &a0 {'x' * 1000}"]
    levels += [f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)]
    assert "limit of 5 MB" in str(refused(parse, "\n".join(levels)))


def test_aliases_count_towards_the_depth():
    levels = ["x-0: &a0 x"] + [f"x-{n}: &a{n} [*a{n - 1}]" for n in range(1, 70)]
    assert "64 levels" in str(refused(parse, "\n".join(levels)))


def test_nesting_is_allowed_up_to_the_limit_and_no_further():
    def target(levels):
        body = "{{message}}"
        for _ in range(levels - 2):
            body = [body]
        return {**HTTP, "body": body}

    assert parse(json.dumps(data(target=target(64)))) == spec(target=target(64))
    assert "64 levels" in problem(target=target(65))
    assert "64 levels" in str(refused(parse, json.dumps(data(target=target(65)))))
    assert "64 levels" in problem(target=target(5000))


def test_oversized_text_data_and_files_are_refused(tmp_path):
    large = "x" * limits.SPEC_BYTES
    (tmp_path / "large.yaml").write_text(f"goal: {large}")
    assert "5 MB" in str(refused(load_spec, tmp_path / "large.yaml"))
    assert "5 MB" in str(refused(parse, f"goal: {large}"))
    assert "5 MB" in problem(goal=large)


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("a\x00", "NUL"),
        ("\udc00", "surrogate"),
        ({"\x00": 1}, "NUL"),
        ({1: 2}, "not text"),
        (float("nan"), "finite"),
        (10**400, "finite"),
        (datetime.date(2024, 1, 2), "not a JSON value"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_data_that_a_database_would_refuse_is_refused(value, words):
    found = problem(target={**HTTP, "body": {"q": "{{message}}", "x": value}})
    assert found.startswith("target.body.x: ")
    assert words in found


def test_json_is_read_with_tabs_and_escaped_emoji():
    assert parse(json.dumps(data(goal="😀 \x7f"), indent="\t")).goal == "😀 \x7f"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{\n"name": "a",\n"name": "b"}', "bot.yaml:3: name: is given twice, first on line 2"),
        ('{\n"name": "a"\n"goal": "b"}', "bot.yaml:3: is not valid JSON"),
        ('{"name": "a",\n\n"plan": {"sessions": NaN}}', "bot.yaml:3: plan.sessions: must be a"),
        ('{\n"name": "\\ud800"}', "bot.yaml:2: name: holds a NUL character or a lone surrogate"),
    ],
)
def test_json_problems_have_lines_too(text, expected):
    assert expected in str(refused(parse, text))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "gbk"])
def test_a_spec_saved_on_windows_reads_like_a_clean_one(tmp_path, encoding):
    text = with_check("contains: 今天天气很好")
    (tmp_path / "a.yaml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert load_spec(tmp_path / "a.yaml") == parse(text)


def test_a_missing_file_is_named(tmp_path):
    path = tmp_path / "none.yaml"
    assert str(refused(load_spec, path)).startswith(f"{path}: cannot be read")


def test_one_part_is_read_by_the_same_rules():
    assert parse_part(Check, {"Contains": 30}, source="body") == Check(contains="30")
    error = refused(parse_part, Scenario, {**SCENARIO, "turn": 1}, source="body")
    assert str(error) == "body: turn: unknown key; did you mean “turns”?"


def test_reading_data_leaves_it_as_it_was():
    given = data(**{"$schema": "spec.schema.json", "Goal": 3})
    before = json.dumps(given)
    assert parse_spec(given).goal == "3"
    assert json.dumps(given) == before
