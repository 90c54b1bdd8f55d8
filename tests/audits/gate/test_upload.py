import pytest

from tests.support.servers import Response, Server, refusing_url


@pytest.fixture
def server(repo):
    repo.write("a.txt", "evil")
    repo.grep("a.txt", "evil", "not_found", front="severity: high")
    repo.setenv(AGENTEVAL_API_KEY="ci-key")
    with Server(lambda _: Response({}, 201)) as listening:
        yield listening


def test_a_run_is_posted_with_its_source_and_cases(repo, server):
    repo.setenv(GITLAB_CI="true", CI_PIPELINE_ID=9, CI_PROJECT_PATH="acme/shop")
    repo.setenv(CI_COMMIT_SHA="abc", CI_COMMIT_REF_NAME="fix", CI_MERGE_REQUEST_IID=7)
    for job in (1, 1, 2):
        repo.setenv(CI_JOB_ID=job)
        assert repo.gate("--server", f"{server.url}/", "--policy", "strict").warnings == ""
    sent = server.requests[0]
    assert (sent.method, sent.path, sent.headers["X-API-Key"]) == (
        "POST",
        "/api/gate-runs",
        "ci-key",
    )
    first, repeated, retried = (request.json for request in server.requests)
    assert first["idempotency_key"] == repeated["idempotency_key"] != retried["idempotency_key"]
    source = {"repository": "acme/shop", "commit": "abc", "branch": "fix", "pull_request": 7}
    assert first.items() >= {**source, "policy": "strict", "gate_result": "fail"}.items()
    (case,) = first["cases"]
    assert case.items() >= {"id": "c1", "severity": "high", "trend": "newly_failing"}.items()
    assert case["evidence"] == [{"file": "a.txt", "line": 1, "text": "evil"}]


def test_outside_ci_git_names_the_source_and_each_run_is_new(repo, server):
    repo.commit_all()
    repo.git("remote", "add", "origin", "https://me:password@git.invalid/acme/shop.git")
    repo.gate("--server", server.url)
    repo.gate("--server", server.url)
    first, second = (request.json for request in server.requests)
    assert (first["repository"], first["branch"]) == ("acme/shop", "main")
    assert first["commit"] == repo.git("rev-parse", "HEAD").strip()
    assert first["idempotency_key"] != second["idempotency_key"]


def test_the_key_follows_no_redirect(repo, server):
    with Server(lambda _: Response(status=302, headers={"Location": server.url})) as moved:
        ran = repo.gate("--server", moved.url)
    assert (ran.code, server.requests) == (0, [])
    assert "redirects are not followed" in ran.warnings


def test_a_failed_upload_is_a_warning(repo, server):
    server.handler = lambda _: Response({"error": {"message": "Wrong scope"}}, 403)
    with refusing_url() as url:
        refused, down = repo.gate("--server", server.url), repo.gate("--server", url)
    assert (refused.code, down.code) == (0, 0)
    assert refused.warnings == "the run was not uploaded: HTTP 403: Wrong scope"
    assert "refused" in down.warnings


def test_a_failed_recording_is_a_warning(repo, server):
    repo.setenv(AGENTEVAL_HOME=repo.write("../a-file"))
    ran = repo.gate("--record", "--no-cache")
    assert ran.code == 0
    assert ran.warnings.startswith("the run was not recorded: ")
    assert "a-file" in ran.warnings
