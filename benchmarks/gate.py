"""How fast the gate starts, and how it scales: `python -m benchmarks.gate [start|scale]`.

start: 20 file cases, against `manage.py check`.
scale: 1,000 grep cases over 10,000 files of 40 MB, against a shell loop of one `grep -r` a case.
Both check the gate's answers. The exit code is 1 when a goal is missed.
"""

import argparse
import os
import random
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import yaml

MANAGE = [sys.executable, str(Path(__file__).resolve().parents[1] / "manage.py")]
FILES, FILE_BYTES, CASES = 10_000, 4_000, 1_000


@dataclass(frozen=True)
class Timed:
    seconds: float
    megabytes: float
    output: str


def timed(command: list[str], root: Path) -> Timed:
    environ = {**os.environ, "AGENTEVAL_HOME": str(root.parent / "home")}
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=root, env=environ, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise SystemExit(f"{shlex.join(command)[:200]} failed:\n{errors.read().decode()}")
        kilobytes = usage.ru_maxrss / (1024 if sys.platform == "darwin" else 1)
        return Timed(seconds, kilobytes / 1024, output.read().decode())


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def write_case(root: Path, number: int, method: str, block: str) -> None:
    text = (
        f"---\nid: eval-{number:04}\npattern-key: bench.{number}\npromoted-rule: Rule {number}\n"
        f"---\n\n## Verification Method\n\n### {method}\n\n```\n{block}\n```\n\n"
        "## Recovery Action\n\nUndo the change.\n"
    )
    write(root / f".evals/cases/eval-{number:04}.md", text)


def results(run: Timed) -> dict[str, str]:
    cases = yaml.safe_load(run.output)["eval_creator_ci"]["run_results"]["cases"]
    return {case["id"]: case["result"] for case in cases}


def start(root: Path, repeats: int) -> bool:
    kinds = [
        ("grep-check", "target: {file}\npattern: Rule {number}\nexpect: found"),
        ("grep-check", "target: docs/**/*.md\npattern: 'TODO\\(\\w+\\)'\nexpect: not_found"),
        ("rule-check", "target: {file}\ncontains: holds everywhere\nexpect: found"),
        ("file-check", 'target: {file}\nsection: "## Rules"\nexpect: exists'),
    ]
    for number in range(20):
        file = f"docs/{number}.md"
        write(root / file, f"## Rules\n\nRule {number} holds\neverywhere.\n")
        method, block = kinds[number % len(kinds)]
        write_case(root, number, method, block.format(file=file, number=number))
    commands = [[*MANAGE, "gate", "--policy", "strict", "--no-cache"], [*MANAGE, "check"]]
    # In turns, so that a busy machine slows both alike. The first round warms the disk cache.
    rounds = [[timed(command, root) for command in commands] for _ in range(repeats + 1)][1:]
    assert list(results(rounds[0][0]).values()) == ["pass"] * 20
    gate, check = (statistics.median(pair[side].seconds for pair in rounds) for side in (0, 1))
    print(f"20 file cases: {gate * 1000:.0f} ms; manage.py check: {check * 1000:.0f} ms")
    print(f"  ratio {gate / check:.2f} (goal: at most 0.3), medians of {repeats}")
    return gate / check <= 0.3


def large_repository(root: Path) -> list[list[str]]:
    """Returns each case's grep command. Patterns use the files' words, so near misses abound."""
    chance = random.Random(1)
    letters = "eeettaaooiinnsshrdlcumwfgypbvk"
    words = ["".join(chance.choices(letters, k=chance.randint(3, 9))) for _ in range(5000)]
    lines = ["    {} = {}.{}({}, {})\n".format(*chance.choices(words, k=5)) for _ in range(50_000)]
    planted: dict[int, str] = {}
    greps = []
    for number in range(CASES):
        one, other = chance.sample(words, 2)
        is_regex = number % 10 == 0
        pattern = f"{one}_[0-9]+ *= *{other}" if is_regex else f"{one}_{other}_{number}"
        if chance.random() < 0.1:
            planted[chance.randrange(FILES)] = (
                f"{one}_42 = {other}\n" if is_regex else f"{pattern}\n"
            )
        write_case(
            root, number, "grep-check", f"target: src\npattern: '{pattern}'\nexpect: not_found"
        )
        greps.append(["grep", "-rq", "-E" if is_regex else "-F", "--", pattern, "src"])
    for number in range(FILES):
        text = (planted.get(number, "") + "".join(chance.choices(lines, k=150)))[: FILE_BYTES - 1]
        write(root / f"src/package{number % 100}/module{number}.py", f"{text}\n")
    return greps


def scale(root: Path, repeats: int, sample: int) -> bool:
    greps = large_repository(root)[:sample]
    subprocess.run(["git", "add", "src"], cwd=root, check=True)
    runs = [timed([*MANAGE, "gate", "--no-cache"], root) for _ in range(repeats)]
    script = "".join(f"{shlex.join(grep)} && echo fail || echo pass\n" for grep in greps)
    write(root.parent / "loop.sh", f"export LC_ALL=C\n{script}")
    loop = timed(["sh", str(root.parent / "loop.sh")], root)
    assert list(results(runs[0]).values())[:sample] == loop.output.split(), "grep disagrees"
    cold, warm = (timed([*MANAGE, "gate"], root) for _ in range(2))
    assert results(warm) == results(runs[0])
    gate = statistics.median(run.seconds for run in runs)
    memory = max(run.megabytes for run in [*runs, cold])
    whole_loop = loop.seconds * CASES / len(greps)
    scaled = f", scaled up from {len(greps)} cases" if len(greps) < CASES else ""
    print(
        f"{CASES:,} grep cases: {gate:.2f} s (median of {repeats}); "
        f"grep: {whole_loop:.1f} s{scaled}"
    )
    print(f"  {whole_loop / gate:.1f} times faster (goal: 5), in {memory:.0f} MB (goal: under 300)")
    print(f"  filling the cache: {cold.seconds:.2f} s; from the cache: {warm.seconds:.2f} s")
    return whole_loop / gate >= 5 and memory < 300


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=("start", "scale"))
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--grep-sample", type=int, default=CASES, help="time only this many greps")
    options = parser.parse_args()
    met = []
    for part in [options.part] if options.part else ["start", "scale"]:
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(scratch, "repository")
            subprocess.run(["git", "init", "--quiet", str(root)], check=True)
            if part == "start":
                met.append(start(root, options.repeats))
            else:
                met.append(scale(root, options.repeats, options.grep_sample))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
