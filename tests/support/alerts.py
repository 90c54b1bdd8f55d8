"""Channels and monitors for tests, and a mail server on loopback."""

import email
import email.policy
import threading
from contextlib import contextmanager
from socketserver import StreamRequestHandler, ThreadingTCPServer

from audits.models import Alert
from audits.services.alerts.addresses import webhook_address
from audits.services.alerts.channels import save_channel, seal_address
from audits.services.monitors.managing import create_monitor
from evals.engine.spec.loading import parse_spec
from tests.support.world import T0, spec_data


def channel(url="http://127.0.0.1:9/hook", at=T0, **changes):
    values = {"name": "QA", "kinds": Alert.Kind.values, "recoveries": True, "language": "en"}
    values |= {"monitors_only": False, "sealed_address": seal_address(webhook_address(url))}
    return save_channel(saved=None, at=at, **(values | changes))


def monitor(schedule="0 * * * *", at=T0, sealed_keys=None, **changes):
    spec = parse_spec(spec_data(**changes))
    return create_monitor(
        name="", spec=spec, sealed_keys=sealed_keys or {}, schedule=schedule, time_zone="UTC", at=at
    )


@contextmanager
def mail_server():
    """Yields `host:port`, and the list of the messages that arrive."""
    messages = []

    class Session(StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220 ready\r\n")
            while (line := self.rfile.readline().upper()) and not line.startswith(b"QUIT"):
                if line.startswith(b"DATA"):
                    self.wfile.write(b"354 go on\r\n")
                    data = b"".join(iter(self.rfile.readline, b".\r\n"))
                    messages.append(email.message_from_bytes(data, policy=email.policy.default))
                self.wfile.write(b"250 fine\r\n")
            self.wfile.write(b"221 bye\r\n")

    with ThreadingTCPServer(("127.0.0.1", 0), Session) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}", messages
        finally:
            server.shutdown()
