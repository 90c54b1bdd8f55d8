import socket

import pytest

from tests.support.github import json_server


@pytest.fixture
def received(repo):
    repo.write("a.txt", "evil")
    repo.grep("a.txt", "evil", "not_found", front="severity: high")
    repo.setenv(AGENTEVAL_API_KEY="ci-key")
    return []


def recording(received, status=201, answer=None, headers=None):
    def handle(method, path, sent, body):
        received.append((method, path, sent["X-API-Key"], body))
        return status, answer, headers or {}

    return json_server(handle)


def test_a_run_is_posted_with_its_source_and_cases(repo, received):
    repo.setenv(GITLAB_CI="true", CI_PIPELINE_ID=9, CI_JOB_ID=1, CI_PROJECT_PATH="acme/shop")
    repo.setenv(CI_COMMIT_SHA="abc", CI_COMMIT_REF_NAME="fix", CI_MERGE_REQUEST_IID=7)
    with recording(received) as url:
        assert repo.gate("--server", f"{url}/", "--policy", "strict").warnings == ""
        repo.gate("--server", url, "--policy", "strict")
        repo.setenv(CI_JOB_ID=2)
        repo.gate("--server", url, "--policy", "strict")
    assert received[0][:3] == ("POST", "/api/gate-runs", "ci-key")
    first, repeated, retried = (request[3] for request in received)
    assert first["idempotency_key"] == repeated["idempotency_key"] != retried["idempotency_key"]
    source = {"repository": "acme/shop", "commit": "abc", "branch": "fix", "pull_request": 7}
    assert first.items() >= {**source, "policy": "strict", "gate_result": "fail"}.items()
    (case,) = first["cases"]
    assert case.items() >= {"id": "c1", "severity": "high", "trend": "newly_failing"}.items()
    assert case["evidence"] == [{"file": "a.txt", "line": 1, "text": "evil"}]


def test_outside_ci_git_names_the_source_and_each_run_is_new(repo, received):
    repo.commit_all()
    repo.git("remote", "add", "origin", "https://me:password@git.invalid/acme/shop.git")
    with recording(received) as url:
        repo.gate("--server", url)
        repo.gate("--server", url)
    first, second = (request[3] for request in received)
    assert (first["repository"], first["branch"]) == ("acme/shop", "main")
    assert first["commit"] == repo.git("rev-parse", "HEAD").strip()
    assert first["idempotency_key"] != second["idempotency_key"]


def test_the_key_follows_no_redirect(repo, received):
    with recording(received) as elsewhere, recording([], 302, None, {"Location": elsewhere}) as url:
        ran = repo.gate("--server", url)
    assert (ran.code, received) == (0, [])
    assert "redirects are not followed" in ran.warnings


def test_a_failed_upload_is_a_warning(repo, received):
    with recording(received, 403, {"error": {"message": "Wrong scope"}}) as url:
        refused = repo.gate("--server", url)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        down = repo.gate("--server", f"http://127.0.0.1:{deaf.getsockname()[1]}")
    assert (refused.code, down.code) == (0, 0)
    assert refused.warnings == "the run was not uploaded: HTTP 403: Wrong scope"
    assert "refused" in down.warnings


def test_a_failed_recording_is_a_warning(repo, received):
    repo.setenv(AGENTEVAL_HOME=repo.write("../a-file"))
    ran = repo.gate("--record", "--no-cache")
    assert ran.code == 0
    assert ran.warnings.startswith("the run was not recorded: ")
    assert "a-file" in ran.warnings
