"""The branches and tags of a run's git folder, which `git describe` and version plugins read."""

import asyncio
import os
import re
from pathlib import Path

from subagents.base.files import read_regular
from subagents.checkouts.private_git import PrivateGit
from subagents.git.checkout import last_fetch
from subagents.git.layout import GitLayout
from subagents.git.queries import list_refs
from subagents.git.repository import Repository
from subagents.mirrors.state import read_state

_BRANCHES = "refs/heads/"
_REMOTE_BRANCHES = "refs/remotes/origin/"
_TAGS = "refs/tags/"
_KINDS = (_BRANCHES, "refs/remotes/", _TAGS)
_PACKED_REF = re.compile(r"^([0-9a-f]{40,64}) (.+)$", re.MULTILINE)
_OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_SYMBOLIC = "ref: "
_MAX_REF_BYTES = 8192


async def write_refs(git: PrivateGit, git_dir: Path) -> None:
    """Give `git_dir`, a copy of the git folder of `git`, the refs of the repository worked on."""
    refs = await _refs_of(git.source.original)
    _repository, *fetched_copies = git.present_lenders()
    for copy in fetched_copies:
        refs = await asyncio.to_thread(_with_fetched_refs, refs, git.source.original, copy)
    # Git sorts the refs itself, since no first line says that they are sorted.
    lines = (os.fsencode(f"{sha} {ref}\n") for ref, sha in refs.items())
    (git_dir / "packed-refs").write_bytes(b"".join(lines))


async def _refs_of(repository: Repository) -> dict[str, str]:
    """Return a checkout's own branches and tags, or those that a clone of a bare one would have."""
    layout = repository.layout
    if (layout.common_dir / "reftable").exists():
        refs = await list_refs(repository.git, *_KINDS)
        default = _BRANCHES + await repository.current_branch()
    else:
        refs = await asyncio.to_thread(_read_ref_files, layout)
        default = _read_ref_file(layout.git_dir / "HEAD").removeprefix(_SYMBOLIC)
    if not layout.bare:
        return refs
    cloned = {}
    for ref, sha in refs.items():
        if ref.startswith(_BRANCHES):
            cloned[_REMOTE_BRANCHES + ref.removeprefix(_BRANCHES)] = sha
        elif ref.startswith(_TAGS):
            cloned[ref] = sha
    if default in refs:
        cloned[default] = refs[default]
        cloned[f"{_REMOTE_BRANCHES}HEAD"] = refs[default]
    return cloned


def _with_fetched_refs(
    refs: dict[str, str], checkout: Repository, copy: GitLayout
) -> dict[str, str]:
    """Add to a checkout's `refs` what Gofer has fetched for it. The later fetch wins."""
    fetched = {
        ref: sha
        for ref, sha in _read_ref_files(copy).items()
        if ref.startswith((_REMOTE_BRANCHES, _TAGS))
    }
    owners_fetch = last_fetch(checkout.layout)
    if owners_fetch and owners_fetch.timestamp() >= read_state(copy.git_dir).fetched_at:
        return fetched | refs
    return refs | fetched


def _read_ref_files(layout: GitLayout) -> dict[str, str]:
    """Return the object of each branch and tag, which spares every run a git process."""
    # A loose ref that git packs meanwhile is still found, since the packed ones are read last.
    loose = {}
    for kind in _KINDS:
        for file in (layout.common_dir / kind).rglob("*"):
            if file.is_file() and file.suffix != ".lock":
                loose[str(file.relative_to(layout.common_dir))] = _read_ref_file(file)
    packed = os.fsdecode(read_regular(layout.common_dir / "packed-refs") or b"")
    values = {ref: sha for sha, ref in _PACKED_REF.findall(packed)} | loose
    refs = {}
    for ref, value in values.items():
        sha = values.get(value.removeprefix(_SYMBOLIC), value)
        if ref.startswith(_KINDS) and "\n" not in ref and _OBJECT_ID.fullmatch(sha):
            refs[ref] = sha
    return refs


def _read_ref_file(file: Path) -> str:
    return os.fsdecode(read_regular(file, _MAX_REF_BYTES) or b"").strip()
