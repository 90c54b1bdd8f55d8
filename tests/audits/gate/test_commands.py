import os
import signal
import subprocess

import pytest

from tests.audits.gate.repository import MANAGE


@pytest.mark.parametrize(
    ("block", "actual"),
    [
        ("command: exit 3\nexpect_exit: 3  # as designed", None),
        ("command: exit 3", "exit_3"),
        ("command: echo 'a # b' >&2  # why\nexpect_output: 'a # b'", None),
        ("command: echo 12 passed\nexpect_output: '\\d+ passed'", None),
        ("command: echo no\nexpect_output: yes", "unexpected_output"),
        ("command: |\n  false\n  true", "exit_1"),
        ("command: [ -d .evals ] && ! read line", None),
        ("command: no-such-tool", "exit_127"),
    ],
)
def test_a_command_is_judged_by_its_exit_and_output(repo, block, actual):
    repo.case("command-check", block)
    ran = repo.gate()
    assert ran.failure["actual"] == actual if actual else ran.only["result"] == "pass"


def test_a_flat_case_finds_its_command_in_target_or_pattern(repo):
    repo.write("check.sh", "#!/bin/sh\necho all good").chmod(0o755)
    repo.write("package.json")
    fronts = [
        "target: check.sh\nexpect: exit_0\npattern: good",
        "target: package.json\nexpect: exit_0\npattern: test -f package.json",
        "target: sh check.sh\nexpect: contains\npattern: all good",
        "target: sh check.sh\nexpect: contains\npattern: all bad",
    ]
    for number, front in enumerate(fronts):
        repo.flat(f"method: command-check\n{front}", f"EVAL-{number}")
    assert list(repo.gate().results.values()) == ["pass", "pass", "pass", "fail"]


def test_a_failure_shows_the_end_of_the_output(repo):
    repo.case("command-check", "command: seq 100000; exit 1")
    (evidence,) = repo.gate().failure["evidence"]
    assert evidence["text"].split() == [str(number) for number in range(99_981, 100_001)]


def test_a_command_gets_no_token_and_no_file_that_steers_the_job(repo):
    repo.setenv(GITHUB_TOKEN="ghs_12345678", AGENTEVAL_API_KEY="key", GITHUB_ENV="env", OWN="own")
    repo.write("leak.txt", "ghs_12345678")
    command = "echo $GITHUB_TOKEN$AGENTEVAL_API_KEY$GITHUB_ENV$OWN; cat leak.txt; false"
    repo.case("command-check", f"command: {command}")
    assert repo.gate().failure["evidence"][0]["text"] == "own\n***"


def test_changing_a_tracked_file_fails_even_if_it_was_dirty(repo):
    for name in ("clean", "dirty", "touched", "deleted"):
        repo.write(name, "1")
    repo.case("command-check", "command: echo 2 | tee clean dirty; git add clean; rm deleted")
    repo.case("command-check", "command: touch touched untracked", "c2")
    repo.commit_all()
    repo.write("dirty", "edited")
    failure = repo.gate().failure
    assert (failure["id"], failure["actual"]) == ("c1", "modified_source")
    assert failure["reason"].endswith(": clean, deleted, dirty")


def test_a_later_block_sees_what_a_command_built(repo):
    grep = "### grep-check\n\n```\ntarget: '*.out'\npattern: built"
    repo.case("command-check", f"command: echo built > a.out\n```\n\n{grep}")
    repo.grep(".", "anything", case_id="walks-first")
    assert repo.gate().results["c1"] == "pass"


@pytest.fixture
def pipe(repo):
    """A named pipe. Reading it ends only when every process that holds it has ended."""
    os.mkfifo(repo.root / "pipe")
    return repo.root / "pipe"


def test_a_timeout_ends_the_whole_process_group(repo, pipe):
    repo.case("command-check", "command: exec > pipe; sleep 600 & sleep 600\ntimeout: 0.3s")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        assert repo.gate().failure["actual"] == "timeout"
        os.set_blocking(reader.fileno(), True)
        assert reader.read() == b""


def test_a_cancelled_gate_takes_its_command_along(repo, pipe):
    repo.case("command-check", "command: exec > pipe; sleep 0.2; echo up; sleep 600")
    with subprocess.Popen([*MANAGE, "gate"], cwd=repo.root) as gate, pipe.open() as reader:
        assert reader.readline() == "up\n"
        gate.send_signal(signal.SIGTERM)
        assert reader.read() == ""
    assert gate.returncode == 130
