import os
import shutil

import pytest

from audits.gate.cache import code_digest
from tests.audits.gate.repository import PROJECT

COUNTED = "command: echo x >> ../runs; grep -q good src/a.txt"


def runs(repo):
    return repo.read("../runs").count("x")


def test_an_outcome_is_reused_until_something_that_it_read_changes(repo, monkeypatch):
    file = repo.write("src/a.txt", "fine")
    repo.grep("src", "evil", "not_found")

    def state():
        case = repo.gate().only
        return case["result"], case["cached"]

    assert [state(), state()] == [("pass", False), ("pass", True)]
    repo.write("elsewhere.txt", "evil")
    assert state() == ("pass", True)
    stamp = file.stat()
    file.write_text("evil")
    os.utime(file, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert [state(), state()] == [("fail", False), ("fail", True)]
    assert repo.gate().failure["evidence"] == [{"file": "src/a.txt", "line": 1, "text": "evil"}]
    file.rename(file.with_name("b.txt"))
    assert state() == ("fail", False)
    repo.grep("src", "other", "not_found")
    assert state() == ("pass", False)
    monkeypatch.setattr("audits.gate.runner.VERSION", "next")
    assert state() == ("pass", False)
    assert not repo.gate("--no-cache").only["cached"]
    assert {path.name for path in repo.root.iterdir()} == {".evals", "src", "elsewhere.txt"}


@pytest.mark.parametrize(("inputs", "times"), [("", 2), ("inputs: src/**", 1), ("inputs: scr", 2)])
def test_a_command_is_cached_only_on_inputs_that_exist(repo, inputs, times):
    repo.write("src/a.txt", "good")
    repo.case("command-check", f"{COUNTED}\n{inputs}")
    repo.gate()
    repo.gate()
    assert runs(repo) == times
    repo.write("src/a.txt", "bad")
    assert repo.gate().only["result"] == "fail"


def test_a_missing_tool_is_not_remembered(repo):
    repo.write("a.txt")
    repo.case("command-check", "command: no-such-tool\ninputs: a.txt")
    assert [repo.gate().only["cached"] for _ in range(2)] == [False, False]


@pytest.mark.parametrize("damage", [lambda b: b[:90], lambda b: b.replace(b'"fail"', b'"pass"')])
def test_a_damaged_cache_is_ignored(repo, tmp_path, damage):
    repo.case("file-check", "target: gone")
    repo.gate("--cache-dir", tmp_path / "cache")
    (file,) = (tmp_path / "cache").iterdir()
    file.write_bytes(damage(file.read_bytes()))
    case = repo.gate("--cache-dir", tmp_path / "cache").only
    assert (case["result"], case["cached"]) == ("fail", False)


def test_a_cache_that_cannot_be_written_is_a_warning(repo):
    repo.case("file-check", "target: .evals")
    ran = repo.gate("--policy", "strict", "--cache-dir", repo.write("../a-file"))
    assert ran.code == 0
    assert "the cache was not saved" in ran.warnings


def test_trends(repo):
    repo.grep("a.txt", "good")
    seen = []
    for text in ("good", "bad", "bad", "good", "good", "bad"):
        repo.write("a.txt", text)
        seen.append(repo.gate("--no-index-update").only["trend"])
    assert seen == [None, "newly_failing", "still_failing", "fixed", None, "flaky"]


def test_without_a_history_the_index_gives_the_trend(repo):
    repo.grep("a.txt", "good")
    repo.gate("--no-cache")
    assert "still failing" in repo.gate("--no-cache").err


def test_another_commit_of_the_same_version_reuses_nothing(repo, tmp_path, monkeypatch):
    repo.case("file-check", "target: .evals/cases")
    copy = shutil.copytree(PROJECT / "audits/gate", tmp_path / "gate")
    monkeypatch.setattr("audits.gate.runner.code_digest", lambda: code_digest.__wrapped__(copy))
    assert [repo.gate().only["cached"] for _ in range(2)] == [False, True]
    (copy / "methods/file.py").write_text("# mended")
    assert repo.gate().only["cached"] is False
