"""Several processes of each role on one database."""

import re
import threading
import time
from collections import Counter
from datetime import datetime

import pytest

from benchmarks.faults.checks import most_at_once
from tests.support.platform import POSTGRES, E, eventually, free_port
from tests.support.servers import STALL, openai_server
from tests.support.world import GOOD, spec_data

FAST_CLOCK = """
import time, time_machine
travel = time_machine.travel(time.time() + 600)
travel.start()
print("clock", time.time())
"""


def serve(platform, *arguments):
    """Does not wait, so that several start together."""
    port = free_port()
    return platform.start("serve", "--port", port, *arguments), f"http://127.0.0.1:{port}"


def says(platform, process, words):
    assert process.poll() is None, platform.output(process)
    return words in platform.output(process)


def seconds(moment):
    return datetime.fromisoformat(moment).timestamp()


@pytest.mark.skipif(not POSTGRES, reason="several machines need PostgreSQL, not one SQLite file")
def test_two_of_each_keep_the_quota_the_concurrency_and_the_rate_limit(platform, tmp_path):
    key = {"AGENTEVAL_API_KEY": platform.key()}
    (tmp_path / "fast").mkdir()
    (tmp_path / "fast" / "sitecustomize.py").write_text(FAST_CLOCK)
    servers, urls = zip(*(serve(platform, "--no-worker") for _ in range(2)), strict=True)
    workers = [
        platform.start("worker", "--server", url, env=key | clock)
        for url, clock in zip(urls, [{}, {"PYTHONPATH": str(tmp_path / "fast")}], strict=True)
    ]
    eventually(lambda: all(says(platform, s, "running: web, cluster") for s in servers), 90)
    eventually(lambda: all(says(platform, worker, "works for") for worker in workers))
    assert float(re.search(r"clock (\S+)", platform.output(workers[1]))[1]) > time.time() + 400

    platform.url, release = urls[0], threading.Event()
    with openai_server(lambda messages: release.wait(90) and GOOD) as target:
        limited = spec_data(target.url)["target"] | {"rate_limit": "8/s"}
        plan = {"time_distribution": [{"start": 0, "end": "5m", "sessions": 20}], "concurrency": 4}
        eval_id = platform.evaluate(spec_data(target=limited, plan=plan))
        eventually(lambda: len(target.requests) >= 4)
        released = time.time()
        release.set()
        platform.url = urls[1]
        report = platform.report(eval_id)

    assert (report["status"], report["sessions"]["passed"]) == ("completed", 20)
    sessions = platform.get(f"{E}/{eval_id}/sessions")["sessions"]
    spans = [{name: seconds(s[name]) for name in ("created_at", "ended_at")} for s in sessions]
    assert (len(sessions), most_at_once(spans), target.most_at_once) == (20, 4, 4)
    assert len(Counter(session["cron_id"] for session in sessions)) == 2
    arrivals = sorted(request.at - released for request in target.requests)[4:]
    assert len(arrivals) == 36
    assert all(arrival >= position / 8 for position, arrival in enumerate(arrivals))


def test_each_role_runs_alone_and_a_large_evaluation_starves_no_small_one(platform):
    platform.key()
    web, platform.url = serve(platform, "--role", "web")
    cluster, _ = serve(platform, "--role", "cluster")
    worker, _ = serve(platform, "--role", "worker", "--capacity", 8)
    for name, process in {"web": web, "cluster": cluster, "worker": worker}.items():
        eventually(lambda n=name, p=process: says(platform, p, f"running: {n}."), 90)
    assert platform.call("GET", "/healthz")[0] == 200

    with openai_server(lambda messages: STALL) as slow, openai_server(lambda _: GOOD) as quick:
        plan = {"sessions": 100_000, "concurrency": 100}
        large = platform.evaluate(spec_data(slow.url, plan=plan))
        eventually(lambda: len(slow.requests) >= 6)
        small = platform.report(platform.evaluate(spec_data(quick.url, plan={"sessions": 4})))
        assert (small["status"], small["sessions"]["passed"]) == ("completed", 4)
        assert platform.get(f"{E}/{large}")["status"] == "executing"
