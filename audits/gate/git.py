"""The few things that the gate asks of git."""

import os
from collections.abc import Sequence
from pathlib import Path

from evals.engine.errors import AgentEvalError


class GitError(AgentEvalError):
    code = "git_failed"


def run_git(folder: Path, *arguments: str) -> str:
    import subprocess

    try:
        done = subprocess.run(
            ["git", "--literal-pathspecs", *arguments],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
    except OSError as error:
        raise GitError(f"git cannot be started: {error.strerror}") from error
    if done.returncode:
        raise GitError(os.fsdecode(done.stderr or done.stdout).strip() or "git failed")
    return os.fsdecode(done.stdout).removesuffix("\n")


def ask_git(folder: Path, *arguments: str) -> str | None:
    """What git prints, or None where there is no git or no repository."""
    try:
        return run_git(folder, *arguments)
    except GitError:
        return None


def list_files(folder: Path, *options: str) -> list[str] | None:
    listed = ask_git(folder, "ls-files", "-z", *options)
    return None if listed is None else listed.split("\0")[:-1]


def tracked_contents(root: Path) -> dict[str, str]:
    """Each tracked file's blob id as it is on disk now. Empty outside a repository."""
    entries = (entry.split("\t", 1) for entry in list_files(root, "--stage") or [])
    blobs = {path: stage.split()[1] for stage, path in entries}
    for path in list_files(root, "--modified") or []:
        blobs[path] = ask_git(root, "hash-object", "--", path) or "missing"
    return blobs


def commit_only(root: Path, *, paths: Sequence[str], message: str) -> None:
    """Commit these paths. Whatever else is staged stays staged."""
    identity: list[str] = []
    for key, fallback in (("user.name", "AgentEval"), ("user.email", "gate@agenteval.invalid")):
        if not ask_git(root, "config", key):
            identity += ["-c", f"{key}={fallback}"]
    run_git(root, "add", "--", *paths)
    run_git(root, *identity, "commit", "--only", "--message", message, "--", *paths)
