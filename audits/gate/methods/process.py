"""Running a case's command: without stdin, without our tokens, and not for ever."""

import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from evals.engine.errors import AgentEvalError
from evals.engine.files import decode_text
from evals.engine.limits import KB, MB

KEPT_BYTES = 16 * MB
TAIL_LINES = 20
TAIL_CHARACTERS = 2000
TOKENS = (
    *("GITHUB_TOKEN", "GH_TOKEN", "ACTIONS_RUNTIME_TOKEN", "ACTIONS_ID_TOKEN_REQUEST_TOKEN"),
    *("CI_JOB_TOKEN", "AGENTEVAL_API_KEY", "AGENTEVAL_SECRET_KEY", "AGENTEVAL_DATABASE_URL"),
)
# Whatever is written to these files steers the job, or appears in its summary.
_RUNNER_FILES = (
    "GITHUB_ENV",
    "GITHUB_PATH",
    "GITHUB_OUTPUT",
    "GITHUB_STATE",
    "GITHUB_STEP_SUMMARY",
)
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


@dataclass(frozen=True)
class Finished:
    """`code` is None after a timeout. `output` is the end of stdout and stderr, as one text."""

    code: int | None
    output: str

    @property
    def tail(self) -> str:
        end = self.output.rstrip()[-TAIL_CHARACTERS:]
        return "\n".join(end.split("\n")[-TAIL_LINES:])


def run_command(command: str, *, cwd: Path, environ: Mapping[str, str], seconds: float) -> Finished:
    """Whatever the command started has ended when this returns, also after an interrupt."""
    withheld = {*TOKENS, *_RUNNER_FILES}
    shell = shutil.which("bash") or shutil.which("sh") or "/bin/sh"
    try:
        process = subprocess.Popen(
            # In a script of several lines, a last line that works must not hide one that failed.
            [shell, "-ec" if "\n" in command else "-c", command],
            cwd=cwd,
            env={name: value for name, value in environ.items() if name not in withheld},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        message = f"the command could not be started: {error.strerror}"
        raise AgentEvalError(message, code="not_started") from error
    kept = bytearray()
    reader = threading.Thread(target=_keep_the_end, args=(process, kept), daemon=True)
    code: int | None = None
    try:
        reader.start()
        with suppress(subprocess.TimeoutExpired):
            code = process.wait(seconds)
    finally:
        _end_group(process)
    # A daemon that left the group may hold the pipe open for ever.
    reader.join(5)
    output = _COLOUR.sub("", decode_text(bytes(kept))).replace("\r\n", "\n")
    for name in TOKENS:
        if len(token := environ.get(name, "")) >= 8:
            output = output.replace(token, "***")
    return Finished(128 - code if code is not None and code < 0 else code, output)


def _keep_the_end(process: "subprocess.Popen[bytes]", kept: bytearray) -> None:
    assert process.stdout
    with process.stdout as pipe:
        while chunk := os.read(pipe.fileno(), 64 * KB):
            kept += chunk
            del kept[:-KEPT_BYTES]


def _end_group(process: "subprocess.Popen[bytes]") -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/T", "/F", "/PID", str(process.pid)], capture_output=True)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()
