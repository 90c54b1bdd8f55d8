"""Whether relayed turns starve the server: `python -m benchmarks.relay`.

50 turns wait 20 s on a slow target, behind a real `serve`. Meanwhile a heartbeat and two admin
pages are timed in turn. The exit code is 1 if one took a second while all waited. It uses SQLite,
or the PostgreSQL server that AGENTEVAL_TEST_DATABASE_URL names.
"""

import argparse
import re
import statistics
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

from tests.support.platform import E, Platform
from tests.support.servers import openai_server

GOAL_SECONDS = 1.0
PASSWORD = "for-this-benchmark-only"
BURST = ", as turns arrive or return"


def signed_in(platform: Platform) -> Callable[[str], None]:
    """A function that reads an admin page as a superuser."""
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
    )
    login = f"{platform.url}/admin/login/?next=/admin/"
    token = re.findall(r'csrfmiddlewaretoken" value="(\w+)', opener.open(login).read().decode())[0]
    form = {"username": "bench", "password": PASSWORD, "csrfmiddlewaretoken": token}
    opener.open(login, urlencode(form).encode()).close()

    def read(path: str) -> None:
        with opener.open(platform.url + path) as page:
            page.read()
            assert "/login/" not in page.url, "not signed in"

    return read


def measure(platform: Platform, turns: int, wait: float) -> dict[str, list[float]]:
    def slow(messages: object) -> str:
        time.sleep(wait)
        return "Done."

    def heartbeat() -> None:
        assert platform.call("POST", "/api/openclaw/crons/probe/heartbeat")[0] == 200

    read = signed_in(platform)
    probes: dict[str, Callable[[], None]] = {
        "heartbeat": heartbeat,
        "admin: dashboard": lambda: read("/admin/"),
        "admin: sessions": lambda: read("/admin/evals/session/"),
    }
    seconds: dict[str, list[float]] = {name: [] for name in probes}
    with openai_server(slow) as target, ThreadPoolExecutor(turns) as pool:
        spec = {
            "name": "Slow",
            "target": {"url": target.url, "model": "slow", "timeout": wait + 30},
            "scenarios": [{"name": "one", "turns": ["Hi."], "checks": [{"contains": "Done"}]}],
            "plan": {"sessions": turns, "concurrency": turns},
        }
        path = f"{E}/{platform.evaluate(spec)}/sessions"
        ids = [platform.call("POST", path, {"cron_id": f"c{n}"})[1]["id"] for n in range(turns)]
        for probe in probes.values():  # templates compile on first use
            probe()
        relayed = [pool.submit(platform.call, "POST", f"{path}/{id_}/messages") for id_ in ids]
        while not all(turn.done() for turn in relayed):
            for name, probe in probes.items():
                waiting = (
                    len(target.requests) == turns and time.time() < target.requests[0].at + wait
                )
                began = time.perf_counter()
                probe()
                took = time.perf_counter() - began
                seconds.setdefault(name if waiting else name + BURST, []).append(took)
            time.sleep(0.2)
        assert [turn.result()[1]["reply"] for turn in relayed] == ["Done."] * turns
        assert target.most_at_once == turns, f"only {target.most_at_once} waited at once"
    return seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=50)
    parser.add_argument("--wait", type=float, default=20, help="the target's seconds a turn")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Platform(folder) as platform:
        platform.run("migrate")
        account = ("--noinput", "--username", "bench", "--email", "bench@example.com")
        platform.run("createsuperuser", *account, env={"DJANGO_SUPERUSER_PASSWORD": PASSWORD})
        platform.serve("--no-worker")
        seconds = measure(platform, options.turns, options.wait)
    print(f"{options.turns} turns, each waiting {options.wait:g} s")
    for name, taken in seconds.items():
        median, worst = statistics.median(taken) * 1000, max(taken) * 1000
        print(f"{name:44} {len(taken):4} calls  median {median:5.0f} ms  worst {worst:5.0f} ms")
    return int(any(max(seconds[name]) >= GOAL_SECONDS for name in seconds if BURST not in name))


if __name__ == "__main__":
    sys.exit(main())
