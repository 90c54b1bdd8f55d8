"""A real OpenClaw gateway in a scratch folder, whose model is a script."""

import json
import os
import re
import signal
import socket
import subprocess
import urllib.request
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tests.support.platform import eventually, free_port
from tests.support.servers import Response, Server, chunk, event_stream
from tests.tasks.skills.acting import answer_to

INSTALLED = os.environ.get("AGENTEVAL_TEST_OPENCLAW", "")
TOKEN = "gateway-token-for-tests"


@dataclass
class Gateway:
    url: str
    env: dict
    model: Server

    def run(self, *arguments):
        done = subprocess.run(
            ["openclaw", *arguments, "--json"], env=self.env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    def jobs(self):
        jobs = self.run("cron", "list", "--all")["jobs"]
        return [job for job in jobs if job.get("declarationKey", "").startswith("agenteval:")]


@contextmanager
def running_gateway(folder):
    # It calls home even when told not to, so it runs only where that cannot succeed.
    interfaces = [name for _, name in socket.if_nameindex()]
    assert interfaces == ["lo"], f"Run scripts/test-openclaw: this network has {interfaces}."
    port, state = free_port(), folder / ".openclaw"
    state.mkdir(parents=True)
    switches = ("OFFLINE", "DISABLE_BONJOUR", "NO_AUTO_UPDATE", "SKIP_CHANNELS")
    env = {
        "PATH": f"{INSTALLED}/node_modules/.bin:{os.environ['PATH']}",
        "HOME": str(folder),
        "OPENCLAW_HOME": str(folder),
        "OPENCLAW_STATE_DIR": str(state),
        "OPENCLAW_CONFIG_PATH": str(state / "openclaw.json"),
        **{f"OPENCLAW_{name}": "1" for name in switches},
    }
    with (
        Server(_scripted_model, path="/v1") as model,
        Server(lambda request: Response(status=403)) as proxy,
        (folder / "gateway.log").open("w") as log,
    ):
        (state / "openclaw.json").write_text(json.dumps(_config(port, model.url, proxy.url)))
        process = subprocess.Popen(
            ["openclaw", "gateway", "run"],
            env=env,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )

        def ready():
            assert process.poll() is None, "The gateway ended."
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with suppress(OSError), opener.open(f"http://127.0.0.1:{port}/readyz", timeout=5):
                return True

        try:
            eventually(ready, 400)
            yield Gateway(f"http://127.0.0.1:{port}", env, model)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            print((folder / "gateway.log").read_text()[-6000:])


def _config(port, model_url, proxy_url):
    model = {"id": "script", "name": "Script", "contextWindow": 200_000, "maxTokens": 4096}
    provider = {"baseUrl": model_url, "apiKey": "none", "api": "openai-completions"}
    return {
        "gateway": {
            "mode": "local",
            "bind": "loopback",
            "port": port,
            "auth": {"mode": "token", "token": TOKEN},
            "controlUi": {"enabled": False},
            "http": {"endpoints": {"chatCompletions": {"enabled": True}}},
        },
        "models": {
            "providers": {"test": provider | {"models": [model]}},
            "catalogRefresh": {"enabled": False},
        },
        "agents": {
            "defaults": {
                "model": {"primary": "test/script"},
                "skipBootstrap": True,
                "heartbeat": {"every": "0m"},
            }
        },
        "proxy": {"proxyUrl": proxy_url},
        "update": {"checkOnStart": False},
        "memory": {"search": {"enabled": False}},
        "plugins": {"enabled": False},
        "discovery": {"mdns": {"mode": "off"}},
        "skills": {"workshop": {"autonomous": {"mode": "off"}}},
    }


def texts(request, *roles):
    contents = [
        one.get("content") or "" for one in request.json["messages"] if one["role"] in roles
    ]
    return [
        text if isinstance(text, str) else "\n".join(part.get("text", "") for part in text)
        for text in contents
    ]


def _scripted_model(request):
    if request.method == "GET":  # before a run, OpenClaw looks whether a local model is up
        return {"object": "list", "data": [{"id": "script"}]}
    # The last user message is OpenClaw's own context, so all of them are searched.
    said = "\n".join(texts(request, "user"))
    if cron := re.search(r"follow the skill in (.*)\. Your tick command is: (.*)", said):
        return _as_worker(request, *cron.groups())
    flights = re.findall(r"My flight is (\w+)", said)
    return _reply(f"Flights that I was told of: {', '.join(flights) or 'none'}.")


def _as_worker(request, skill, tick):
    """Read each skill when it is first named, and take the steps that the helper prints."""
    results = texts(request, "tool")
    read = "".join(result for result in results if result.startswith("---"))
    outputs = [json.loads(one.partition("\n")[0]) for one in results if one.startswith('{"state"')]
    assert all(result.startswith(("---", '{"state"')) for result in results), results
    if outputs and "error" in outputs[-1]:
        return _reply(outputs[-1]["error"])
    step = outputs[-1]["next"] if outputs else {"do": "tick", "run": tick, "skill": skill}
    if "skill" in step and f"name: {Path(step['skill']).parent.name}" not in read:
        return _tool_call("read", path=step["skill"])
    if answer := answer_to(step):
        return _tool_call("exec", command=answer[0], env={"AGENTEVAL_TEXT": answer[1]})
    return _reply("NO_REPLY")


def _reply(text):
    return event_stream([chunk(text, role="assistant"), chunk(finish_reason="stop"), "[DONE]"])


def _tool_call(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"index": 0, "id": f"call{uuid.uuid4().hex}", "type": "function", "function": function}
    events = [chunk(role="assistant", tool_calls=[call]), chunk(finish_reason="tool_calls")]
    return event_stream([*events, "[DONE]"])
