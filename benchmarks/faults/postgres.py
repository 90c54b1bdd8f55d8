"""A PostgreSQL server of the harness's own, which it may stop and crash."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import psycopg

from tests.support.platform import eventually, free_port

_SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "shared_buffers": "16MB",
    "max_wal_size": "16MB",
    "min_wal_size": "2MB",
}
# PostgreSQL refuses to run as root.
_ACCOUNT = {"user": "nobody"} if os.getuid() == 0 else {}


def find_programs() -> Path | None:
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    return next((Path(path).resolve().parent for path in found if path), None)


class Postgres:
    def __init__(self, data: Path, log: Path) -> None:
        if not (programs := find_programs()):
            raise SystemExit("PostgreSQL's initdb was not found.")
        self._programs, self._data, self._log = programs, data, log
        self._port = free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{self._port}/postgres"

    def __enter__(self) -> "Postgres":
        self._data.mkdir()
        if _ACCOUNT:
            shutil.chown(self._data, **_ACCOUNT)
        plain = ["-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"]
        if self._run("initdb", *plain, "--wal-segsize=1").wait():
            raise SystemExit(self._log.read_text())
        self._start()
        self.ensure_running()
        return self

    def __exit__(self, *raised: object) -> None:
        self.stop(crash=True)

    def stop(self, *, crash: bool) -> None:
        """A crash skips the checkpoint, so the next start replays the log."""
        self.process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
        self.process.wait()

    def ensure_running(self) -> None:
        eventually(self._answers)

    def _answers(self) -> bool:
        if self.process.poll() is not None:
            self._start()
        try:
            psycopg.connect(self.url, connect_timeout=5).close()
        except psycopg.OperationalError:
            return False
        return True

    def _start(self) -> None:
        settings = [f"--{name}={value}" for name, value in _SETTINGS.items()]
        self.process = self._run("postgres", "-p", str(self._port), *settings)

    def _run(self, program: str, *arguments: str) -> subprocess.Popen[bytes]:
        with self._log.open("a") as log:
            command = [self._programs / program, "-D", self._data, *arguments]
            return subprocess.Popen(command, cwd="/", stdout=log, stderr=log, **_ACCOUNT)
