"""One session, as an agent worker drives it."""

from django.utils import timezone

from evals.models import Session
from tests.support import world
from tests.support.platform import E

FREE = {
    "name": "free",
    "goal": "A refund",
    "max_turns": 3,
    "checks": [{"not_contains": "INTERNAL"}],
}


class Talk:
    def __init__(self, client, evaluation):
        self.client, self.evaluation = client, evaluation
        self.given = client.post(f"{E}/{evaluation.pk}/sessions", {"cron_id": "claw"}).json()
        self.path = f"{E}/{evaluation.pk}/sessions/{self.given['id']}"

    @classmethod
    def of(cls, client, url, *, target=None, **changes):
        spec = world.spec_data(url, **{"runner": "agent"} | changes)
        spec["target"] |= target or {}
        return cls(client, world.started(timezone.now(), **spec))

    def say(self, content=None, **more):
        return self.client.post(f"{self.path}/messages", {"content": content, **more})

    def verdict(self, *results):
        return self.client.post(f"{self.path}/verdict", {"results": list(results)})

    def read(self):
        return self.client.get(self.path).json()

    def row(self):
        return Session.objects.get(pk=self.given["id"])


def refusal(answer, status=409):
    assert answer.status_code == status, answer.json()
    return answer.json()["error"]["code"]
