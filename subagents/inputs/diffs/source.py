"""Where a diff comes from: a repository's changes, or a patch or snippet that someone gave."""

import asyncio
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

from subagents.base.concurrency import together
from subagents.base.errors import GitError, UsageError
from subagents.base.text import decode
from subagents.checkouts.moved_files import guard_moved_files
from subagents.engine import Context
from subagents.forges.pages import pull_page
from subagents.git.changes import named_changes, uncommitted_changes
from subagents.git.queries import list_tree
from subagents.git.repository import INDEX, Changes, Repository
from subagents.inputs.diffs.collector import Collector
from subagents.inputs.diffs.files import FileDiff
from subagents.inputs.diffs.from_git import read_changes
from subagents.inputs.diffs.given import parse_material
from subagents.inputs.diffs.kinds import generated_patterns
from subagents.inputs.diffs.notebooks import MAX_NOTEBOOK_BYTES, cell_hunks
from subagents.inputs.diffs.packing import THOROUGH_TOKENS
from subagents.inputs.diffs.parser import Parser
from subagents.inputs.diffs.pull_requests import pull_changes, repository_with_pull
from subagents.inputs.files import Files
from subagents.inputs.freshness import catch_up, catch_up_for
from subagents.inputs.material import Material, from_text
from subagents.inputs.selection.queries import select_one
from subagents.mirrors.mirror import Mirror
from subagents.runner.allowance import MOST_CALL_TOKENS

# What can stand in the repository's place, as in `gofer review main..fix`.
_PLAINLY_CHANGES = re.compile(r"[^\s.]\S{0,200}(?<![./])\.{2,3}(?![./])\S*")
_MAX_SETTINGS_BYTES = 200_000


@dataclass(frozen=True, kw_only=True)
class DiffRequest:
    repo: str | None = field(
        default=None, metadata={"description": "The repository. Leave out if there is only one."}
    )
    changes: str | None = field(
        default=None,
        metadata={
            "description": "A branch, a commit, a range a..b or a pull request #12. "
            "Leave out for the uncommitted changes."
        },
    )
    text: str | None = field(
        default=None, metadata={"description": "A patch, or code to review, in place of those."}
    )
    # What the reply calls `text`.
    name: str = field(default="the pasted text", metadata={"tool": False})
    thorough: bool = field(default=False, metadata={"tool": False})

    @property
    def repo_and_changes(self) -> tuple[str | None, str | None]:
        spec = (self.changes or "").strip() or None
        if not spec and pull_page(self.text):
            return self.repo, self.text
        typed = (self.repo or "").strip()
        if not spec and (_PLAINLY_CHANGES.fullmatch(typed) or pull_page(typed)):
            return None, typed
        return self.repo, spec

    def about(self, repository: str | None) -> Self:
        """For a pipeline, whose prose such as "Review the changes" is not the code to review."""
        is_code = self.text and ("```" in self.text or "\n@@ " in self.text)
        if is_code:
            return self
        named, changes = replace(self, text=None).repo_and_changes
        return replace(self, text=None, repo=named or repository, changes=changes)

    @classmethod
    def from_text(cls, text: str) -> Self:
        """`api`, or `api main..fix`. Anything longer is the patch or the code itself."""
        named = re.fullmatch(r"([\w./#:~^@-]*)(?: +([\w./#:~^@-]+))?", text.strip())
        if named:
            return cls(repo=named[1] or None, changes=named[2])
        return cls(text=text)


@dataclass(frozen=True)
class DiffSource:
    """With a repository, `changes` or `material`. Without one, `material`."""

    repository: Repository | None
    changes: Changes | None = None
    material: Material | None = None
    # Whether a path in the repository may not be read.
    is_barred: Callable[[str], bool] = lambda path: False

    @property
    def label(self) -> str:
        return self.changes.label if self.changes else self.material.name if self.material else ""

    @property
    def after(self) -> str | None:
        """The revision of the changed files; None for the working tree."""
        changes = self.changes
        return (
            (changes.head or (INDEX if changes.source == "staged" else None)) if changes else None
        )

    async def read_files(self, names: Sequence[str]) -> dict[str, str]:
        """Those of the repository's files that exist, as they are after the change."""
        repository = self.repository
        if repository is None:
            return {}
        names = [name for name in names if not self.is_barred(name)]
        if not names:
            return {}
        revision = (self.changes and self.changes.head) or repository.revision
        if revision:
            repository = replace(repository, revision=revision)
            names = await list_tree(repository.git, revision, *names)
        else:
            names = [name for name in names if os.access(f"{repository.path}/{name}", os.F_OK)]
        found = await asyncio.gather(*(repository.read(one, _MAX_SETTINGS_BYTES) for one in names))
        return {name: decode(data) for name, data in zip(names, found, strict=True) if data}

    async def versions(
        self, context: Context, file: FileDiff, limit: int
    ) -> tuple[str | None, str | None]:
        """Before and after, not yet redacted. None for one that is off limits or over `limit`."""
        repository = self.repository
        changes = self.changes

        async def read(revision: str | None, path: str, is_absent: bool) -> str | None:
            if is_absent or not repository:
                return ""
            data = await Files.of(context, replace(repository, revision=revision)).read(path, limit)
            is_whole = data is not None and len(data) < limit
            return await asyncio.to_thread(decode, data or b"") if is_whole else None

        if changes is None:
            return None, None
        return await together(
            read(changes.base, file.old_path or file.path, file.change == "new"),
            read(self.after, file.path, file.change == "deleted"),
        )


async def find_source(context: Context, request: DiffRequest) -> DiffSource:
    # A model that calls this as a tool often fills what it does not need with "".
    if request.text and (request.changes or not pull_page(request.text)):
        if request.changes:
            raise UsageError("Give either a patch, or a branch or range, not both.")
        material = await asyncio.to_thread(from_text, request.name, request.text)
        has_repository = request.repo or len(context.scope.repositories) == 1
        named = await select_one(context, request.repo) if has_repository else None
        return DiffSource(named, material=material, is_barred=barring(context, named))
    repo, spec = request.repo_and_changes
    page = pull_page(spec)
    if page:
        repository = await repository_with_pull(context, repo, page)
    else:
        repository = await select_one(context, repo)
    with _naming(repository):
        repository = await history_with_changes(context, repository, spec)
        changes = await changes_in(context, repository, spec)
    return DiffSource(repository, changes, is_barred=barring(context, repository))


async def history_with_changes(
    context: Context, repository: Repository, spec: str | None
) -> Repository:
    """Return the repository in which to find and read the changes that `spec` names."""
    if isinstance(repository, Mirror):
        return repository
    return await catch_up_for(context, await repository.surveyed(), spec)


async def changes_in(context: Context, repository: Repository, spec: str | None) -> Changes:
    """Return the changes that `spec` names, or without one the asker's pending changes."""
    if isinstance(repository, Mirror):
        await catch_up(context, repository)
    page = pull_page(spec)
    if page:
        return await pull_changes(context, repository, page)
    if isinstance(repository, Mirror):
        await context.database.load()
        from subagents.inputs.diffs.on_mirrors import mirror_changes

        return await mirror_changes(context, repository, spec)
    return await (named_changes(repository, spec) if spec else uncommitted_changes(repository))


async def read_diff(
    context: Context, source: DiffSource, *, thorough: bool = False
) -> tuple[DiffSource, Collector]:
    """The diff, and its source, which is the working tree if nothing was staged."""
    if source.repository and source.changes:
        await guard_moved_files(context, source.repository, source.changes.head)
    attributes = (await source.read_files([".gitattributes"])).get(".gitattributes", "")
    room = THOROUGH_TOKENS if thorough else MOST_CALL_TOKENS
    is_barred = barring(context, source.repository if source.changes else None)
    diff = Collector(room, context.redact, generated_patterns(attributes), is_barred)
    if source.material:
        await asyncio.to_thread(parse_material, Parser(diff), source.material)
    elif source.repository and source.changes:
        # Not sooner: with nothing to commit there is no reason to load a model's library.
        prepare = partial(context.engine.runner.prepare, context)
        diff.notebooks = notebooks = list[FileDiff]()
        with _naming(source.repository):
            changes = await read_changes(Parser(diff), source.repository, source.changes, prepare)
            source = replace(source, changes=changes)
            diff.notebooks = None
            for file in notebooks:
                texts = await source.versions(context, file, MAX_NOTEBOOK_BYTES)
                await asyncio.to_thread(_add_notebook, Parser(diff), file, *texts)
    return source, diff


def _add_notebook(parser: Parser, file: FileDiff, old: str | None, new: str | None) -> None:
    hunks = ""
    kind = "notebook that is damaged or too large"
    if old is not None and new is not None:
        with suppress(ValueError):
            hunks = cell_hunks(old, new)
            kind = "" if hunks else "notebook with no change in its cells"
    parser.add_hunks(FileDiff(file.path, file.change, kind, file.old_path), hunks)


@contextmanager
def _naming(repository: Repository) -> Iterator[None]:
    try:
        yield
    except GitError as error:
        raise GitError(f"Cannot read {repository.name}: {str(error).rstrip('.')}.") from None


def barring(context: Context, repository: Repository | None) -> Callable[[str], bool]:
    """Whether a path is closed by the permission rules, or is Gofer's own data."""
    if repository is None:
        return lambda path: False
    is_guarded = context.permissions.guard("read_file")
    home = context.settings.home
    files = Files.of(context, repository)
    is_inside = repository.path in home.parents
    own = (f"{home.relative_to(repository.path)}/",) if is_inside else ()
    return lambda path: path.startswith(own) or is_guarded(files.name_of(path))
