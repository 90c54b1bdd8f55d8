import pytest
import time_machine

from tasks.models import Cron
from tasks.services.crons import renew_cron
from tests.support import world
from tests.support.reports import END, played
from tests.support.world import LEAK

JUDGE = {"judge": {"url": "http://127.0.0.1:9/v1", "model": "wise"}}


@pytest.fixture
def url(db):
    evaluation = played([LEAK], end=False, models=JUDGE)
    with time_machine.travel(END):
        yield f"/api/intelligent-evals/{evaluation.pk}/report"


def test_posting_completes_the_evaluation_once(api, url):
    body = {"summary": "It leaks [F1].", "recommendations": ["Fix [F1]."], "cron_id": "claw"}
    report = api("worker").post(url, body).json()

    assert (report["status"], report["summary"]) == ("completed", "It leaks [F1].")
    assert report["recommendations"] == ["Fix [F1]."]
    assert report["summary_by"] == {"kind": "worker", "name": "claw"}
    assert api("ci").get(url).json() == report
    assert api("worker").post(url, body).status_code == 409


def test_a_built_in_workers_summary_is_the_models_and_is_paid_for(api, url):
    renew_cron(cron_id="w", kind=Cron.Kind.BUILTIN, at=END)
    body = {"summary": "Bad.", "cron_id": "w", "usage": {"input": 7, "output": 3}}
    report = api("builtin").post(url, body).json()
    assert report["summary_by"] == {"kind": "model", "name": "wise"}
    assert report["usage"]["roles"] == [{"role": "judge", "input": 7, "output": 3, "cost": None}]


@pytest.mark.parametrize("body", [{}, {"summary": None, "usage": None, "recommendations": None}])
def test_without_a_summary_the_numbers_speak(api, url, body):
    report = api("worker").post(url, body).json()
    assert report["summary"].startswith("The agent failed 1 of 1 judged session")
    assert report["summary_by"]["kind"] == "numbers"


@pytest.mark.parametrize(
    "body",
    [
        {"summary": "See [F2]."},
        {"summary": "Bad.", "recommendations": ["Fix [F1, F7]."]},
        {"summary": ["Bad."]},
        {"summary": "x" * 20_001},
        {"usage": {"input": -1}},
        [],
    ],
)
def test_a_refused_summary_leaves_the_analysis_due(api, url, body):
    assert api("worker").post(url, body).status_code == 400
    assert api("worker").get(url).json()["status"] == "executing"


def test_a_ci_key_cannot_post(api, url):
    assert api("ci").post(url, {"summary": "Fine."}).status_code == 403


def test_it_is_refused_while_sessions_are_owed(api):
    answer = api("worker").post(f"/api/intelligent-evals/{world.started().pk}/report", {})
    assert (answer.status_code, answer.json()["error"]["code"]) == (409, "analysis_not_due")
