import os
import pty
import subprocess
import sys
from xml.etree import ElementTree

import pytest
import yaml

from tests.audits.gate.repository import MANAGE, PROJECT


@pytest.fixture
def mixed(repo):
    repo.write("a.txt", "hello")
    repo.grep("a.txt", "hello", case_id="good")
    repo.grep("a.txt", "hello", "not_found", "bad")
    repo.grep("*.ts", "hello", "not_found", "idle")
    return repo


def test_the_payload_has_the_agreed_keys(mixed):
    mixed.setenv(GITHUB_RUN_ID=123, GITHUB_EVENT_NAME="schedule")
    ran = mixed.gate("--policy", "strict", "--output", mixed.root / "out/gate.yml")
    body = yaml.safe_load(ran.out)["eval_creator_ci"]
    assert (body["version"], body["mode"]) == ("0.1.0", "run")
    assert (body["source"]["run_id"], body["source"]["trigger"]) == ("123", "schedule")
    assert isinstance(body["source"]["run_date"], str)
    assert [body["run_results"][key] for key in ("total", "passed", "failed", "skipped")] == [
        3,
        1,
        1,
        1,
    ]
    agreed = {"id": "bad", "pattern_key": "key.bad", "rule_summary": "Rule of bad"}
    agreed |= {"expected": "not_found", "actual": "found", "target": "a.txt"}
    assert ran.failure.items() >= {**agreed, "recovery_action": "Undo it."}.items()
    assert body["run_results"]["skips"] == [{"id": "idle", "reason": "*.ts matches no text file"}]
    assert (body["create_results"]["created"], body["create_results"]["cases"]) == (0, [])
    assert body["summary"] == {
        "regressions": 1,
        "new_evals_created": 0,
        "gate_result": "fail",
        "followup_required": True,
    }
    assert mixed.read("out/gate.yml") == ran.out


@pytest.mark.parametrize(
    ("severity", "codes"), [("medium", [0, 0, 1]), ("high", [0, 1, 1]), ("critical", [0, 1, 1])]
)
def test_the_policy_decides_the_exit(repo, severity, codes):
    repo.case("file-check", "target: gone", front=f"severity: {severity}")
    runs = [repo.gate(), *(repo.gate("--policy", name) for name in ("critical-only", "strict"))]
    assert [run.code for run in runs] == codes
    assert [run.payload["summary"]["gate_result"] == "fail" for run in runs] == codes


def test_a_blocking_policy_with_nothing_to_run_is_not_green(repo):
    assert [repo.gate("--policy", name).code for name in ("strict", "critical-only")] == [2, 2]
    assert "no case to run" in repo.gate().warnings
    assert not list(repo.root.iterdir())


def test_only_picks_by_id_or_pattern_key(mixed):
    assert list(mixed.gate("--only", "GOOD", "--only", "key.i*").results) == ["good", "idle"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--only typo", "no active case"),
        ("--from x.yml", "--mode create"),
        ("--mode create --from nowhere.yml", "does not exist"),
        ("--mode create --commit", "not in a git repository"),
        ("--from-eval 1", "--mode create"),
        ("--mode create --from-eval 1", "not an evaluation's id"),
        ("--mode create --target-url http://127.0.0.1", "--mode run"),
        ("--target-url 127.0.0.1:9000", "--target-url: url: must be an http"),
        ("--target-url=", "--target-url: url: is empty"),
        ("--root nowhere", "not a folder"),
    ],
)
def test_bad_usage_is_exit_2_with_the_cause(mixed, flags, cause):
    ran = mixed.gate(*flags.split())
    assert (ran.code, ran.out) == (2, "")
    assert cause in ran.err


def test_the_root_is_found_from_a_subfolder(mixed, monkeypatch):
    mixed.commit_all()
    monkeypatch.chdir(mixed.write("deep/er/file").parent)
    assert len(mixed.run("gate").results) == 3


def test_junit_holds_each_case_whatever_a_command_prints(mixed):
    mixed.case("command-check", r"command: printf '<a>\001\0]]>'; false", "noisy")
    mixed.gate("--junit", mixed.root / "junit.xml")
    suite = ElementTree.parse(mixed.root / "junit.xml").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "skipped")] == ["4", "2", "1"]
    kinds = {case.get("name"): [child.tag for child in case] for case in suite}
    assert kinds == {"bad": ["failure"], "good": [], "idle": ["skipped"], "noisy": ["failure"]}
    assert r"<a>\x01\x00]]>" in suite[3][0].text


def test_a_terminal_gets_the_table_instead_of_yaml(mixed):
    ours, theirs = pty.openpty()
    subprocess.run([*MANAGE, "gate"], cwd=mixed.root, stdout=theirs, check=True)
    shown = os.read(ours, 65536).decode()
    os.close(ours)
    os.close(theirs)
    assert "Rule of good" in shown
    assert "eval_creator_ci" not in shown


def test_both_entry_points_agree_and_import_nothing_heavy(mixed):
    mixed.setenv(GITHUB_RUN_ID=1, PYTHONIOENCODING="ascii")
    mixed.grep("a.txt", "天气", case_id="wide")
    flags = ["gate", "--root", str(mixed.root), "--no-cache", "--no-index-update"]
    listing = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    installed = [sys.executable, "-c", f"{listing}; from agenteval.cli import main; main()"]
    first, second = (
        subprocess.run([*start, *flags], cwd=PROJECT, capture_output=True, check=True)
        for start in (MANAGE, installed)
    )
    assert first.stdout == second.stdout
    assert "天气" in first.stdout.decode()
    imported = set(second.stderr.decode().splitlines()[-1].split())
    assert "yaml" in imported
    assert not imported & {"django", "pydantic", "rich", "aiohttp", "markdown_it", "ssl"}
