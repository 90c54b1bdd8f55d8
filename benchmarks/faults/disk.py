"""A disk that can be full, without filling a real one."""

import errno
import os
import resource
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

_MOUNT = ["mount", "-t", "tmpfs", "-o", "size=256m", "tmpfs"]
_INSIDE = "_FAULTS_PRIVATE_MOUNTS"


def enter_private_mounts() -> bool:
    """Start this program again in a mount namespace of its own. False if that is not allowed."""
    if os.environ.get(_INSIDE):
        return True
    unshare = ["unshare", "--mount", "--propagation", "private"]
    trial = [*unshare, *_MOUNT, str(Path(__file__).parent)]
    if not shutil.which("unshare") or subprocess.run(trial, capture_output=True).returncode:
        return False
    command = [*unshare, sys.executable, *sys.orig_argv[1:]]
    return os.execvpe("unshare", command, os.environ | {_INSIDE: "1"})


class Disk:
    """A small tmpfs. Without one, "full" is a file-size limit on the processes that write."""

    def __init__(self, path: Path, *, mount: bool) -> None:
        self.path, self._mount = path, mount
        self.how = "tmpfs" if mount else "file-size limit"

    def __enter__(self) -> "Disk":
        self.path.mkdir()
        if self._mount:
            subprocess.run([*_MOUNT, self.path], check=True)
        return self

    def __exit__(self, *raised: object) -> None:
        if self._mount:
            subprocess.run(["umount", "--lazy", self.path], check=True)

    @contextmanager
    def full(self, writers: Callable[[], list[psutil.Process]]) -> Iterator[None]:
        ballast = self.path / "ballast"
        try:
            if self._mount:
                _fill(ballast)
            else:
                _limit(writers(), 0)
            yield
        finally:
            if self._mount:
                ballast.unlink()
            else:
                _limit(writers(), resource.RLIM_INFINITY)
                _limit(writers(), resource.RLIM_INFINITY)  # any that were forked meanwhile


def _fill(ballast: Path) -> None:
    block = bytes(1 << 20)
    with ballast.open("wb", buffering=0) as file:
        try:
            while True:
                file.write(block)
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise


def _limit(processes: list[psutil.Process], size: int) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
