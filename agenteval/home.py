"""The home directory, which holds SQLite and the generated secret key."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from platformdirs import user_data_path

from evals.engine.errors import InvalidInput


def prepare_home() -> Path:
    named = os.environ.get("AGENTEVAL_HOME")
    try:
        home = Path(named).expanduser().absolute() if named else user_data_path("agenteval", False)
    except RuntimeError:
        raise InvalidInput("`~` names no known directory. Set AGENTEVAL_HOME in full.") from None
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise _unusable(home, error) from error
    return home


def secret_key(home: Path) -> str:
    if given := os.environ.get("AGENTEVAL_SECRET_KEY"):
        return given
    path = home / "secret_key"
    try:
        if not path.exists():
            _generate(path)
        key = path.read_text(encoding="utf-8-sig").strip()
    except OSError as error:
        raise _unusable(home, error) from error
    except UnicodeDecodeError:
        key = ""
    if not key:
        raise InvalidInput(
            f"{path} is empty or damaged. Restore it, or delete it to get a new secret key."
        )
    return key


def _generate(path: Path) -> None:
    # Linked into place whole, so that commands which start together all read the same key.
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
        draft.write(secrets.token_urlsafe(48) + "\n")
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            os.link(draft.name, path)


def _unusable(home: Path, error: OSError) -> InvalidInput:
    return InvalidInput(
        f"{home} cannot be used as the home directory: {error.strerror}. "
        "Set AGENTEVAL_HOME to a directory that you can write to."
    )
