import pytest

from agenteval import environment
from evals.engine.errors import InvalidInput


def test_sqlite_in_the_home_is_the_default_whatever_database_url_says(monkeypatch, tmp_path):
    monkeypatch.setenv("AGENTEVAL_DATABASE_URL", "")
    monkeypatch.setenv("DATABASE_URL", "postgresql://theirs/shop")
    assert environment.database(tmp_path, pooled=True)["NAME"] == tmp_path / "db.sqlite3"


@pytest.mark.parametrize("pooled", [True, False])
def test_only_the_web_process_pools_connections(monkeypatch, tmp_path, pooled):
    monkeypatch.setenv("AGENTEVAL_DATABASE_URL", "postgresql://u:p@db/agenteval")
    assert ("pool" in environment.database(tmp_path, pooled=pooled)["OPTIONS"]) == pooled


@pytest.mark.parametrize(
    "url", ["mysql://u:hunter2@db/x", "hunter2", "postgres://u:hunter2#@db:x/y"]
)
def test_a_bad_database_url_is_refused_without_its_password(monkeypatch, tmp_path, url):
    monkeypatch.setenv("AGENTEVAL_DATABASE_URL", url)
    with pytest.raises(InvalidInput, match="AGENTEVAL_DATABASE_URL") as raised:
        environment.database(tmp_path, pooled=False)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("value", ["soon", "0", "nan", "inf"])
def test_a_bad_number_is_refused_by_its_variable(monkeypatch, value):
    monkeypatch.setenv("AGENTEVAL_LEASE_SECONDS", value)
    with pytest.raises(InvalidInput, match="AGENTEVAL_LEASE_SECONDS must be a number"):
        environment.number("AGENTEVAL_LEASE_SECONDS", default=30, least=1, most=100)


def test_a_misspelt_switch_does_not_turn_authentication_off(monkeypatch):
    monkeypatch.setenv("AGENTEVAL_API_AUTH", "OFF")
    assert environment.switch("AGENTEVAL_API_AUTH", default=True) is False
    monkeypatch.setenv("AGENTEVAL_API_AUTH", "of")
    with pytest.raises(InvalidInput, match="on or off"):
        environment.switch("AGENTEVAL_API_AUTH", default=True)
