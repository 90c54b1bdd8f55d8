"""Which files a target means: a file, a folder, a glob, or a list of those."""

import hashlib
import os
import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

from audits.gate.files.editing import inside
from audits.gate.files.tree import Tree
from evals.engine.errors import InvalidInput

_MAGIC = re.compile(r"[*?\[]")
_BRACE_LIMIT = 1000


@dataclass(eq=False)
class Selection:
    """`named` files were asked for by their own names, so they count even if binary or ignored."""

    tree: Tree
    files: set[str] = field(default_factory=set)
    named: set[str] = field(default_factory=set)
    folders: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)

    @cached_property
    def paths(self) -> list[str]:
        return sorted(self.files)

    @cached_property
    def has_text(self) -> bool:
        return bool(self.named) or not all(self.tree.is_binary(path) for path in self.paths)

    def texts(self) -> list[str]:
        return [path for path in self.paths if path in self.named or not self.tree.is_binary(path)]

    @cached_property
    def shape(self) -> str:
        """Stands for which files were selected, whatever they hold."""
        shown = repr([self.paths, self.folders, self.missing, self.refused])
        return hashlib.sha256(shown.encode()).hexdigest()

    @cached_property
    def digest(self) -> str:
        """Stands for which files were selected and for their text."""
        parts = (self.tree.text_digest(path, even_binary=path in self.named) for path in self.paths)
        return hashlib.sha256(self.shape.encode() + b"".join(parts)).hexdigest()

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(f"{path} was not read: it {why}" for path, why in self.refused.items())[:5]


def select(tree: Tree, targets: Sequence[str], exclude: Sequence[str] = ()) -> Selection:
    """Raises InvalidInput for a target that leaves the root."""
    selection = Selection(tree)
    for target in targets:
        _add_target(selection, target)
    if exclude:
        excluded = _matcher(tuple(_anchored(pattern) for pattern in exclude))
        selection.files = {path for path in selection.files if not excluded(path)}
        selection.named &= selection.files
        selection.refused = {p: why for p, why in selection.refused.items() if not excluded(p)}
    return selection


def _add_target(selection: Selection, target: str) -> None:
    path = target.replace("\\", "/")
    if _add_named(selection, path):
        return
    before = len(selection.files)
    for option in _expanded(path):
        if not _add_named(selection, option) and _MAGIC.search(option):
            _add_glob(selection, option)
    # Brackets alone, as in app/[id]/page.tsx, are more often a name than a glob.
    if len(selection.files) == before and not re.search(r"[*?]|\{.*(,|\.\.).*\}", path):
        selection.missing.append(target)


def _add_named(selection: Selection, name: str) -> bool:
    root = selection.tree.root
    real = inside(root, name)
    if os.path.isdir(real):
        selection.folders.append(name)
        _add_below(selection, name, lambda _: True)
    elif os.path.isfile(real):
        path = real.relative_to(root).as_posix()
        selection.files.add(path)
        selection.named.add(path)
    else:
        return False
    return True


def _add_glob(selection: Selection, glob: str) -> None:
    parts = glob.rstrip("/").split("/")
    fixed = 0
    while fixed < len(parts) - 1 and (
        not _MAGIC.search(parts[fixed])
        or os.path.isdir(selection.tree.root.joinpath(*parts[: fixed + 1]))
    ):
        fixed += 1
    if ".." in parts[fixed:]:
        raise InvalidInput(f"{glob} may lead outside the repository", code="outside_root")
    _add_below(selection, "/".join(parts[:fixed]), _matcher(("/".join(parts[fixed:]),)))


def _add_below(selection: Selection, folder: str, wanted: Callable[[str], bool]) -> None:
    tree = selection.tree
    real = inside(tree.root, folder)
    if not os.path.isdir(real):
        return
    prefix = "" if real == tree.root else f"{real.relative_to(tree.root).as_posix()}/"
    listing = tree.listing_for(prefix)
    files, cut = listing.files, len(prefix)
    below = files[bisect_left(files, prefix) : bisect_left(files, f"{prefix}\U0010ffff")]
    selection.files.update(path for path in below if wanted(path[cut:]))
    for path, why in listing.refused.items():
        if path.startswith(prefix) and (path.endswith("/") or wanted(path[cut:])):
            selection.refused[path] = why


def _expanded(pattern: str) -> list[str]:
    if "{" not in pattern:
        return [pattern]
    import bracex

    try:
        return bracex.expand(pattern, limit=_BRACE_LIMIT)
    except bracex.ExpansionLimitException as error:
        raise InvalidInput(f"{pattern} expands to more than {_BRACE_LIMIT} names") from error


def _anchored(pattern: str) -> str:
    """As in .gitignore, a pattern without a slash applies at any depth."""
    bare = pattern.replace("\\", "/").rstrip("/")
    return bare.removeprefix("./").lstrip("/") if "/" in bare else f"**/{bare}"


@cache
def _matcher(globs: tuple[str, ...]) -> Callable[[str], bool]:
    """Matches the paths that a glob names, and everything below them."""
    from wcmatch import glob

    options = [option for pattern in globs for option in _expanded(pattern)]
    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX
    sources, _ = glob.translate([*options, *(f"{o}/**" for o in options)], flags=flags, limit=0)
    match = re.compile("|".join(sources)).match
    return lambda path: match(path) is not None
