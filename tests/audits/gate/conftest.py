import os

import pytest

from tests.audits.gate.repository import Repository


@pytest.fixture
def repo(tmp_path, monkeypatch, capsys):
    """An empty repository, and an environment that is no CI and has no git settings."""
    for name in list(os.environ):
        if name.startswith(("GITHUB_", "GITLAB_", "CI_", "GH_", "GIT_", "AGENTEVAL_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AGENTEVAL_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "repo").mkdir()
    return Repository(tmp_path / "repo", monkeypatch, capsys)
