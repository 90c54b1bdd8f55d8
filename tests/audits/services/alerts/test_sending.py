from datetime import timedelta

import pytest
from django.urls import resolve

from audits.models import Alert, Delivery
from audits.services.alerts.addresses import check_address, mail_address, webhook_address
from audits.services.alerts.channels import seal_address
from audits.services.alerts.raising import recover
from audits.services.alerts.sending import ATTEMPTS, send_again, send_due
from audits.services.alerts.watching import watch
from audits.services.alerts.wording import inert
from evals.engine.errors import InvalidInput
from tests.support.alerts import channel
from tests.support.servers import Response, Server, in_order
from tests.support.world import LEAK, T0, after, started, work

pytestmark = pytest.mark.django_db
BUSY = Response("busy", status=503)


def alert(**changes):
    work(started(plan={"deep_dive": False}, **changes), LEAK)
    watch(at=T0)
    return Alert.objects.get()


def send(at):
    send_due(clock=lambda: at)


def test_an_alert_is_sent_once_as_text_with_a_link(settings):
    settings.AGENTEVAL_PUBLIC_URL = "http://localhost:8000"
    with Server(lambda _: "ok") as hook:
        channel(f"{hook.url}/hook?token=a%26b")
        made = alert(name="<!channel> @all")
        send(T0)
        send(after(hours=1))
    [request] = hook.requests
    assert request.path == "/hook?token=a%26b"
    assert request.json["title"] == "New high finding in ＜!channel＞ ＠all (support-bot)"
    assert request.json["message"].endswith(f"http://localhost:8000{made.path}")
    assert resolve(made.path).url_name == "evals_finding_change"


def test_markup_and_mentions_are_made_inert():
    written = '<at user_id="all">\n*a* _b_ [c](http://d) `e` &lt; not_contains'
    expected = '＜at user_id="all"＞ ＊a＊ ＿b＿ ［c］(http：//d) ｀e｀ ＆lt; not_contains'
    assert inert(written) == expected


def test_a_failure_is_retried_later_each_time_and_its_recovery_waits_for_it():
    with Server(in_order(BUSY, BUSY, "ok")) as hook:
        channel(f"{hook.url}/secret-token")
        recover(alert=alert(), facts={"kept": 1}, path="/", at=T0)
        counts = []
        for seconds in (0, 29, 30, 89):
            send(after(seconds=seconds))
            counts.append(len(hook.requests))
        error = Delivery.objects.first().error
        send(after(seconds=90))
        send(after(seconds=90))
    assert counts == [1, 1, 2, 2]
    assert "503" in error
    assert "secret-token" not in error
    assert [request.json["type"] for request in hook.requests] == ["failure"] * 3 + ["success"]


def test_a_channel_that_keeps_failing_is_given_up_and_stops_no_other():
    with Server(lambda _: BUSY) as broken, Server(lambda _: "ok") as hook:
        channel(broken.url, name="a")
        channel(hook.url, name="b")
        made = alert()
        for hours in range(ATTEMPTS + 1):
            send(T0 + timedelta(hours=hours))
    assert (len(broken.requests), len(hook.requests)) == (ATTEMPTS, 1)
    assert list(made.deliveries.values_list("status", flat=True)) == ["failed", "sent"]
    assert send_again(alert_id=made.pk, at=T0) == 1


@pytest.mark.parametrize(
    ("url", "service"),
    [
        ("https://hooks.slack.com/services/T000/B000/XXXX", "Slack"),
        ("https://open.feishu.cn/open-apis/bot/v2/hook/0000-aaaa", "Feishu"),
        ("https://open.larksuite.com/open-apis/bot/v2/hook/0000-aaaa", "Lark"),
        ("https://oapi.dingtalk.com/robot/send?access_token=0000aaaa", "DingTalk"),
    ],
)
def test_a_pasted_webhook_is_read_as_its_service(url, service):
    sealed = seal_address(webhook_address(url, signing_secret="SEC0000"))
    assert service in channel(sealed_address=sealed).service


def test_a_mail_password_may_hold_any_sign():
    from apprise import Apprise

    login = {"user": "qa@example.com", "password": "p@ss:/?#%20&+ x"}
    mail = {"server": "127.0.0.1:465", "security": "ssl", "sender": "a@example.com"}
    service = Apprise.instantiate(mail_address(to=["b@example.com"], **login, **mail))
    assert {"user": service.user, "password": service.password} == login
    assert (service.smtp_host, service.port, service.secure_mode) == ("127.0.0.1", 465, "ssl")


@pytest.mark.parametrize(
    "address", ["hello", "syslog://", "json://[", "slack://T0/B0/X0?template=message.json"]
)
def test_an_address_that_is_no_remote_service_is_refused(address):
    with pytest.raises(InvalidInput):
        check_address(address)
