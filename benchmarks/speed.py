"""`agenteval run` beside a bare aiohttp script and Inspect AI. See docs/benchmarks.md.

python -m benchmarks.speed [--inspect PYTHON] [--repeats N] [--only NAME]
"""

import argparse
import compileall
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.loopback_model import fetch, loopback_model

HERE = Path(__file__).resolve().parent
AGENTEVAL = [sys.executable, str(HERE.parent / "manage.py")]
TURNS = ["Hello.", "I bought shoes 20 days ago.", "Can I still return them?", "Thank you."]
# By name: conversations, how many at once, milliseconds a reply, and whether Inspect runs it too.
WORK = {
    "slow": (500, 100, 200, True),
    "instant": (500, 50, 0, True),
    "one": (1, 1, 0, True),
    "large": (5000, 50, 0, False),
}


def spec_for(origin: str, sessions: int, concurrency: int, delay: int) -> dict:
    url = f"{origin}/{delay}/v1"
    return {
        "name": "Speed",
        "target": {"url": url, "model": "agent"},
        "models": {"judge": {"url": url, "model": "judge"}},
        "scenarios": [{"name": "refund", "turns": TURNS, "criteria": ["States the refund policy"]}],
        "plan": {"sessions": sessions, "concurrency": concurrency},
    }


def timed(command: list[str], folder: Path) -> tuple[float, float]:
    """Seconds for the whole process, and the most megabytes that any one of its processes held."""
    peak, done = 0, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.25):
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, *(member.memory_info().rss for member in family))

    began = time.perf_counter()
    process = psutil.Popen(command, cwd=folder, stdout=subprocess.PIPE)
    threading.Thread(target=watch, daemon=True).start()
    process.communicate()
    seconds = time.perf_counter() - began
    done.set()
    if process.returncode:
        sys.exit(f"{command} ended with {process.returncode}")
    return seconds, peak / 2**20


def measure(name: str, origin: str, folder: Path, options: argparse.Namespace) -> None:
    sessions, concurrency, delay, with_inspect = WORK[name]
    (folder / "spec.json").write_text(json.dumps(spec_for(origin, sessions, concurrency, delay)))
    tools = {
        "bare": [sys.executable, str(HERE / "peers/bare.py"), "spec.json"],
        "agenteval": [*AGENTEVAL, "run", "spec.json", "--json", "report.json"],
    }
    if options.inspect and with_inspect:
        tools["inspect"] = [options.inspect, str(HERE / "peers/with_inspect.py"), "spec.json"]
    runs: dict[str, list[tuple[float, float]]] = {tool: [] for tool in tools}
    for _ in range(options.repeats):
        for tool, command in tools.items():
            before = fetch(f"{origin}/calls")
            runs[tool].append(timed(command, folder))
            # Each tool must have done the whole work. AgentEval also asks for a summary.
            assert fetch(f"{origin}/calls") - before == sessions * 5 + (tool == "agenteval"), tool
        assert json.loads((folder / "report.json").read_text())["sessions"]["passed"] == sessions
    print(f"{name}: {sessions} conversations, {concurrency} at once, {delay} ms replies")
    for tool, results in runs.items():
        times = [seconds for seconds, _ in results]
        print(
            f"  {tool:10} {statistics.median(times):6.2f} s  ({min(times):.2f} to {max(times):.2f})"
            f"  {max(megabytes for _, megabytes in results):4.0f} MB",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inspect", metavar="PYTHON", help="one that has inspect-ai and openai")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=WORK, action="append")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, loopback_model() as origin:
        os.environ["AGENTEVAL_HOME"] = str(Path(scratch, "home"))
        subprocess.run([*AGENTEVAL, "migrate", "-v0"], check=True)
        compileall.compile_dir(HERE.parent, quiet=1, rx=re.compile(r"/\."))  # as pip would
        for name in options.only or WORK:
            measure(name, origin, Path(scratch), options)


if __name__ == "__main__":
    main()
