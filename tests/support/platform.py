"""A real installation for tests: its own home and database, and real `agenteval` processes."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import psycopg
import yaml

ROOT = Path(__file__).parents[2]
POSTGRES = os.environ.get("AGENTEVAL_TEST_DATABASE_URL", "")
E = "/api/intelligent-evals"
_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(condition, seconds=60):
    """Wait for `condition()` to be true, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s: {condition}"
        time.sleep(0.05)
    return value


def running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@cache
def _migrated_sqlite():
    """Migrating takes seconds, so it is done once and the file is copied."""
    home = Path(tempfile.mkdtemp(dir=os.environ.get("AGENTEVAL_HOME")))
    env = os.environ | {"AGENTEVAL_HOME": str(home), "AGENTEVAL_DATABASE_URL": ""}
    subprocess.run([sys.executable, ROOT / "manage.py", "migrate", "-v0"], env=env, check=True)
    return home


class Platform:
    def __init__(self, folder, *, postgres=POSTGRES, like=None):
        """On PostgreSQL, its database begins as a copy of that of the platform `like`."""
        self.folder = Path(folder)
        self.home = self.folder / "home"
        self.env = os.environ | {"AGENTEVAL_HOME": str(self.home), "AGENTEVAL_DATABASE_URL": ""}
        self.env |= {"COLUMNS": "120", "PYTHONUNBUFFERED": "1"}
        self.url = None
        self.processes = []
        self._keys = {}
        self._postgres = postgres
        self._database = f"platform_{uuid.uuid4().hex}"
        self._template = like._database if like else "DEFAULT"

    def __enter__(self):
        if self._postgres:
            self._sql(f"CREATE DATABASE {self._database} TEMPLATE {self._template}")
            url = urlsplit(self._postgres)._replace(path=f"/{self._database}")
            self.env["AGENTEVAL_DATABASE_URL"] = url.geturl()
        else:
            shutil.copytree(_migrated_sqlite(), self.home)
        return self

    def __exit__(self, *_):
        for process in self.processes:
            if process.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    for member in [process, *psutil.Process(process.pid).children(recursive=True)]:
                        with suppress(psutil.NoSuchProcess):
                            member.send_signal(signal.SIGKILL)
            process.wait()
            print(f"--- {process.args[2:]}\n{self.output(process)}")
        if self._postgres:
            self._sql(f"DROP DATABASE {self._database} WITH (FORCE)")

    def empty_database(self):
        """Take away the tables that it began with."""
        if self._postgres:
            self._sql(f"DROP DATABASE {self._database} WITH (FORCE)")
            self._sql(f"CREATE DATABASE {self._database}")
        else:
            shutil.rmtree(self.home)

    def _sql(self, statement):
        with psycopg.connect(self._postgres, autocommit=True) as connection:
            connection.execute(statement)

    def command(self, *arguments):
        return [sys.executable, str(ROOT / "manage.py"), *map(str, arguments)]

    def run(self, *arguments, env=None, **options):
        """Run a command to its end."""
        options = {"cwd": self.folder, "timeout": 150} | options
        return subprocess.run(
            self.command(*arguments),
            env=self.env | (env or {}),
            capture_output=True,
            text=True,
            **options,
        )

    def start(self, *arguments, env=None):
        """Start a command in the background. `output(process)` is what it has printed."""
        with (self.folder / f"process-{len(self.processes)}.log").open("w") as log:
            process = subprocess.Popen(
                self.command(*arguments),
                env=self.env | (env or {}),
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                # A shell that starts tests in the background leaves SIGINT ignored.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        self.processes.append(process)
        return process

    def output(self, process):
        return (self.folder / f"process-{self.processes.index(process)}.log").read_text()

    def serve(self, *arguments, env=None):
        """Start `serve`, and wait until it is healthy."""
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        process = self.start("serve", "--port", port, *arguments, env=env)

        def healthy():
            assert process.poll() is None, self.output(process)
            with suppress(OSError):
                return self.call("GET", "/healthz", scope=None)[0] == 200

        eventually(healthy, 90)
        return process

    def key(self, scope="manage"):
        if scope not in self._keys:
            made = self.run("api_key", "create", scope, "--scope", scope)
            assert made.returncode == 0, made.stderr
            self._keys[scope] = made.stdout.strip()
        return self._keys[scope]

    def call(self, method, path, body=None, *, scope="manage"):
        """Returns the status and the parsed answer."""
        request = urllib.request.Request(
            self.url + path,
            data=None if body is None else json.dumps(body).encode(),
            headers={"X-API-Key": self.key(scope)} if scope else {},
            method=method,
        )
        try:
            answer = _OPENER.open(request, timeout=60)
        except urllib.error.HTTPError as error:
            answer = error
        with answer:
            return answer.status, json.load(answer)

    def get(self, path):
        status, answer = self.call("GET", path)
        assert status == 200, answer
        return answer

    def evaluate(self, spec):
        """Create and start an evaluation over the API. Returns its id."""
        status, created = self.call("POST", E, spec)
        assert status == 201, created
        assert self.call("POST", f"{E}/{created['id']}/start")[0] == 200
        return created["id"]

    def report(self, eval_id, seconds=90):
        """Wait for an evaluation to end."""
        eventually(lambda: self.get(f"{E}/{eval_id}")["status"] != "executing", seconds)
        return self.get(f"{E}/{eval_id}/report")

    def write_spec(self, spec, name="spec.yaml"):
        path = self.folder / name
        path.write_text(yaml.safe_dump(spec, allow_unicode=True, sort_keys=False))
        return path
