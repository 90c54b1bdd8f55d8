import json
import os
import shutil
import subprocess

import pytest
import yaml

from audits.gate import setup
from audits.gate.setup import WORKFLOW
from tests.audits.gate.repository import INDEX, MANAGE, learning
from tests.audits.gate.test_create import candidate, payload

SOURCE = "git+https://git.invalid/acme/agenteval@v1.2.0"


@pytest.fixture
def workflow(repo):
    assert repo.gate("--init", "--install-from", SOURCE, "--policy", "strict").code == 0
    return yaml.safe_load(repo.read(WORKFLOW))


def test_the_workflow_has_its_triggers_and_a_pinned_source(repo, workflow):
    triggers = workflow[True]
    assert triggers["pull_request"]["types"] == [
        "opened",
        "synchronize",
        "reopened",
        "ready_for_review",
    ]
    assert triggers["schedule"] == [{"cron": "0 10 * * 1"}]
    assert "workflow_dispatch" in triggers
    assert "candidates" in triggers["workflow_call"]["inputs"]
    assert workflow["env"] == {"AGENTEVAL_SOURCE": SOURCE, "GATE_POLICY": "strict"}
    scripts = [step.get("run", "") for job in workflow["jobs"].values() for step in job["steps"]]
    assert not any("${{" in script for script in scripts)


@pytest.mark.skipif(
    not shutil.which("actionlint") and not os.environ.get("CI"), reason="needs actionlint"
)
def test_the_workflow_passes_actionlint(repo, workflow):
    linted = subprocess.run(["actionlint", WORKFLOW], cwd=repo.root, capture_output=True, text=True)
    assert (linted.returncode, linted.stdout) == (0, "")


def test_init_overwrites_nothing(repo, workflow):
    repo.write(INDEX, "mine")
    repo.write(WORKFLOW, "mine")
    assert "Kept" in repo.gate("--init", "--install-from", SOURCE).err
    assert repo.read(INDEX) == repo.read(WORKFLOW) == "mine"


@pytest.mark.parametrize(
    "source",
    [
        "agenteval",
        "agenteval==1.0",
        "git+https://git.invalid/a/b",
        "git+https://git.invalid/a/b@main",
        "git+https://me:token@git.invalid/a/b@v1",
        'git+https://git.invalid/a/b@v1"; echo',
    ],
)
def test_a_source_that_is_not_pinned_is_refused(repo, source):
    assert repo.gate("--init", "--install-from", source).code == 2
    assert not list(repo.root.iterdir())


@pytest.mark.parametrize("remote", ["git@git.invalid:a/b.git", "https://me:pw@git.invalid/a/b.git"])
def test_the_default_source_is_where_this_copy_came_from(repo, monkeypatch, remote):
    repo.write("manage.py")
    repo.commit_all()
    repo.git("remote", "add", "origin", remote)
    monkeypatch.setattr(setup, "__file__", str(repo.root / "audits/gate/setup.py"))
    repo.gate("--init")
    commit = repo.git("rev-parse", "HEAD").strip()
    assert f'"git+https://git.invalid/a/b.git@{commit}"' in repo.read(WORKFLOW)


@pytest.mark.parametrize("source", ["input", "artifact", "learnings"])
def test_the_weekly_scripts_create_log_commit_and_push(repo, workflow, tmp_path, source):
    more = "- Recurrence-Count: 3\n- Task-ID: a, b"
    repo.write(
        ".learnings/LEARNINGS.md", learning("LRN-20260301-001", key="from.learnings", more=more)
    )
    repo.case("file-check", "target: gone")
    repo.commit_all()
    repo.git("init", "--quiet", "--bare", "--template=", "../origin")
    repo.git("remote", "add", "origin", "../origin")
    gaps = json.dumps(payload(candidate("Be brief", f"from.{source}")))
    repo.write("../gaps.json", gaps)
    gh = 'if [ "$1" = api ]; then echo "$RUN"; else cp ../gaps.json "${@: -1}"; fi'
    for name, script in {"agenteval": f'exec {" ".join(MANAGE)} "$@"', "gh": gh}.items():
        repo.write(f"../bin/{name}", f"#!/usr/bin/env bash\n{script}\n").chmod(0o755)
    repo.setenv(
        PATH=f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}",
        RUNNER_TEMP=tmp_path,
        GITHUB_ENV=tmp_path / "env",
        GITHUB_REF="refs/heads/main",
        CANDIDATES=gaps if source == "input" else "",
        RUN="42" if source == "artifact" else "",
        **workflow["env"],
    )
    codes = []
    for step in workflow["jobs"]["weekly"]["steps"]:
        if "run" in step and "pipx" not in step["run"]:
            codes.append(subprocess.run(["bash", "-ec", step["run"]], cwd=repo.root).returncode)
            repo.setenv(**dict(line.split("=", 1) for line in repo.read("../env").splitlines()))
    assert codes == [0, 1, 0]
    assert f"from.{source}" in repo.git("show", f"origin/main:{INDEX}")
    assert "key.c1" in repo.git("show", "origin/main:.learnings/ERRORS.md")
    assert repo.git("status", "--short") == ""
