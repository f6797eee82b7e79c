"""Handing Python's compiled modules from one test run to the next, which a fresh clone lacks.

A run could leave any code under a module's name. So a run gets only what was left by a run on the
default branch, or by one on its very own tree, and only for sources that have the same content.
The runs that a person makes of their own working tree also share theirs, as runs by hand do.
"""

import asyncio
import hashlib
import marshal
import os
import struct
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from subagents.base.errors import GoferError
from subagents.base.files import FileStamp, load, remove_stale, replace_privately, save
from subagents.testing.run_files import RunFiles

# By the path of a `.pyc` file in the tree, the hash of its source and its own content.
_Modules = dict[str, tuple[bytes, bytes]]

_LARGEST_FILE = 10_000_000
_MOST_BYTES = 100_000_000
_MOST_TREES = 4
_NOT_SEARCHED = {".git", "node_modules"}
# This is where a `.pyc` file, of Python's or of pytest's, has its flags and its source's stamp.
_STAMP = slice(4, 16)
_CHECKED_BY_HASH = b"\x03\x00\x00\x00"


class _PythonFile(NamedTuple):
    """The Python file that a module is compiled from."""

    hash: bytes
    stamp: FileStamp


@asynccontextmanager
async def reusing_bytecode(
    files: RunFiles, tree: str, command: str, folders: list[Path], *, is_persons_own: bool
) -> AsyncIterator[None]:
    """Add the known compiled modules to a written tree, and keep those that the block adds.

    `folders` are the run's own folder with the files of `tree`, and any that shows through it.
    """
    settings = files.context.settings
    key = files.cache_key("bytecode", command, str(files.place))
    lasting = settings.home / "bytecode" / key
    of_default_branch = lasting / "default-branch"
    of_this_tree = files.git.scratch / "bytecode" / tree
    if is_persons_own:
        of_this_tree = lasting / "working-tree"
    await asyncio.to_thread(_hand_out, [of_default_branch, of_this_tree], folders)
    started_ns = time.time_ns()
    yield
    compiled = await asyncio.to_thread(_compiled_since, started_ns, folders)
    if not compiled:
        return
    store = of_default_branch if await files.is_on_default_branch(tree) else of_this_tree
    await asyncio.to_thread(_keep, compiled, store)
    await asyncio.to_thread(remove_stale, lasting.parent, settings.checkout_days)


def _hand_out(stores: list[Path], folders: list[Path]) -> None:
    """Write each stored module whose source is unchanged, with that source's new stamp."""
    modules: _Modules = {}
    for store in stores:
        modules |= _read(store)
    for path, (source_hash, compiled) in modules.items():
        with suppress(OSError, GoferError):
            source = _source_of(path, folders)
            target = folders[0] / path
            if source and source.hash == source_hash and not target.exists():
                save(target, _stamped(compiled, source.stamp))


def _compiled_since(started_ns: int, folders: list[Path]) -> _Modules:
    """Return the modules that a run has compiled from sources which it has left as they were."""
    modules = {}
    room = _MOST_BYTES
    for path in _new_compiled_files(folders[0], started_ns):
        with suppress(OSError, GoferError):
            source = _source_of(path, folders)
            loaded = load(folders[0] / path, _LARGEST_FILE)
            if not (source and loaded):
                continue
            compiled, stamp = loaded
            fits = stamp.size <= min(room, _LARGEST_FILE)
            is_of_source = compiled == _stamped(compiled, source.stamp)
            if fits and is_of_source and source.stamp.modified_ns < started_ns:
                modules[path] = (source.hash, compiled)
                room -= stamp.size
    return modules


def _new_compiled_files(root: Path, started_ns: int) -> Iterator[str]:
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [name for name in subfolders if name not in _NOT_SEARCHED]
        if os.path.basename(folder) != "__pycache__":
            continue
        for name in names:
            file = os.path.join(folder, name)
            with suppress(OSError):
                if name.endswith(".pyc") and os.lstat(file).st_mtime_ns > started_ns:
                    yield os.path.relpath(file, root)


def _source_of(path: str, folders: list[Path]) -> _PythonFile | None:
    """Return the hash and the stamp of `pkg/a.py` for `pkg/__pycache__/a.cpython-311.pyc`."""
    compiled = Path(path)
    source = compiled.parent.with_name(f"{compiled.name.partition('.')[0]}.py")
    for folder in folders:
        loaded = load(folder / source, _LARGEST_FILE)
        if loaded:
            content, stamp = loaded
            if stamp.size > _LARGEST_FILE:
                return None
            return _PythonFile(hashlib.sha256(content).digest(), stamp)
    return None


def _stamped(compiled: bytes, source: FileStamp) -> bytes:
    """Return a `.pyc` file with the time and the size of its source, unless it goes by a hash."""
    if compiled[_STAMP].startswith(_CHECKED_BY_HASH):
        return compiled
    stamp = struct.pack("<III", 0, source.modified_ns // 10**9 % 2**32, source.size)
    return compiled[: _STAMP.start] + stamp + compiled[_STAMP.stop :]


def _read(store: Path) -> _Modules:
    try:
        modules: _Modules = marshal.loads(store.read_bytes())
    except (OSError, ValueError, EOFError, TypeError):
        return {}
    return modules


def _keep(compiled: _Modules, store: Path) -> None:
    """Add modules to a store, and delete the oldest stores beside it. A failure only costs time."""
    content = marshal.dumps(_read(store) | compiled)
    if len(content) > _MOST_BYTES:
        content = marshal.dumps(compiled)
    with suppress(OSError):
        store.parent.mkdir(parents=True, exist_ok=True)
        replace_privately(store, content)
        for old in sorted(store.parent.iterdir(), key=os.path.getmtime)[:-_MOST_TREES]:
            old.unlink()
