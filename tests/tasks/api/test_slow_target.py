"""Relayed turns do not starve the server. benchmarks/relay.py times the same situation."""

import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor

from tests.support import world
from tests.support.platform import E, eventually
from tests.support.servers import openai_server

TURNS = 50


def test_heartbeats_and_the_admin_answer_while_fifty_turns_wait(platform):
    released = threading.Event()
    platform.serve("--no-worker")
    with (
        openai_server(lambda messages: released.wait(150) and world.GOOD) as target,
        ThreadPoolExecutor(TURNS) as pool,
    ):
        plan = {"sessions": TURNS, "concurrency": TURNS}
        sessions = f"{E}/{platform.evaluate(world.spec_data(target.url, plan=plan))}/sessions"
        ids = [platform.call("POST", sessions, {"cron_id": f"c{n}"})[1]["id"] for n in range(TURNS)]
        turns = [pool.submit(platform.call, "POST", f"{sessions}/{id_}/messages") for id_ in ids]
        try:
            eventually(lambda: len(target.requests) == TURNS)

            assert platform.call("POST", "/api/openclaw/crons/other/heartbeat")[0] == 200
            assert len(platform.get(sessions)["sessions"]) == TURNS
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with opener.open(f"{platform.url}/admin/login/", timeout=50) as page:
                assert b"password" in page.read()
            assert not any(turn.done() for turn in turns)
        finally:
            released.set()
        assert [turn.result()[1]["reply"] for turn in turns] == [world.GOOD] * TURNS
