"""Channels, and sending one message through apprise, which is slow to import."""

from collections.abc import Collection
from datetime import datetime
from typing import TYPE_CHECKING

from django.utils.translation import gettext as _

from audits.models import Channel
from audits.services.alerts.addresses import check_address, secrets_in
from evals.engine.errors import AgentEvalError, InvalidInput
from evals.engine.keys import redact
from evals.engine.text import shortened, storable
from evals.services.sealing import seal, unseal

if TYPE_CHECKING:
    from apprise import NotifyBase

SEND_SECONDS = 30
_PURPOSE = "alert-channel"  # in place of a URL, so that a sealed key never opens as an address


class NotSent(AgentEvalError):
    code = "not_sent"


def seal_address(address: str) -> str:
    """Raises InvalidInput for one that nothing could be sent to."""
    _service(address)
    return seal(address, url=_PURPOSE)


def save_channel(
    *,
    saved: Channel | None,
    name: str,
    sealed_address: str,
    kinds: Collection[str],
    recoveries: bool,
    monitors_only: bool,
    language: str,
    at: datetime,
) -> Channel:
    channel = saved or Channel(created_at=at)
    channel.service = str(_service(unseal(sealed_address, url=_PURPOSE)).service_name)
    channel.name, channel.sealed_address = name or channel.service, sealed_address
    channel.kinds, channel.language = list(kinds), language
    channel.recoveries, channel.monitors_only = recoveries, monitors_only
    channel.save()
    return channel


def delete_channel(*, channel: Channel) -> None:
    """What was still waiting for it is never sent."""
    channel.delete()


def send_message(*, sealed_address: str, title: str, body: str, tone: str = "info") -> None:
    """Send plain text. `tone` is apprise's type. Raises an AgentEvalError that holds no secret."""
    from apprise import Apprise

    address = unseal(sealed_address, url=_PURPOSE)
    sender = Apprise()
    sender.add(_service(address))
    with sender.notify(
        body, title, notify_type=tone, body_format="text", timeout=SEND_SECONDS
    ) as result:
        if not result:
            said = " ".join(dict.fromkeys(entry.message for entry in result.logs()))
            reason = shortened(storable(redact(said, secrets_in(address))), 500)
            raise NotSent(reason or _("The service did not take the message."))


def _service(address: str) -> "NotifyBase":
    from apprise import Apprise, AppriseAsset

    check_address(address)
    # Without an empty mask, messages would have their readers fetch apprise's logo.
    asset = AppriseAsset(app_id="AgentEval", app_desc="AgentEval", image_url_mask="")
    try:
        service = Apprise.instantiate(address, asset=asset)
    except ValueError:
        service = None
    if service is None:
        raise InvalidInput(_("This address is incomplete, or not in the form of its service."))
    return service
