"""Finds and reads a diff: a repository's changes, or a patch or snippet that someone gave."""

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
from subagents.base.text import decode_without_zeros
from subagents.checkouts.moved_files import guard_moved_files
from subagents.engine import Context
from subagents.forges.pages import pull_page
from subagents.git.changes import named_changes, uncommitted_changes
from subagents.git.queries import list_tree
from subagents.git.repository import Changes, Repository
from subagents.inputs.diffs.collector import DiffCollector
from subagents.inputs.diffs.files import FileDiff
from subagents.inputs.diffs.from_git import harmless_in_diff, read_changes
from subagents.inputs.diffs.given import parse_material
from subagents.inputs.diffs.kinds import generated_patterns
from subagents.inputs.diffs.notebooks import MAX_NOTEBOOK_BYTES, cell_hunks
from subagents.inputs.diffs.packing import THOROUGH_TOKENS
from subagents.inputs.diffs.parser import DiffParser
from subagents.inputs.diffs.pull_requests import pull_changes, repository_with_pull
from subagents.inputs.files import Files
from subagents.inputs.freshness import catch_up, catch_up_for
from subagents.inputs.material import Material, from_text
from subagents.inputs.selection.queries import select_one
from subagents.mirrors.mirror import Mirror
from subagents.runner.allowance import MOST_CALL_TOKENS

# This matches a range, which may stand in the repository's place: `gofer review main..fix`.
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
        """Return the repository and the changes that are meant, whichever field they are in.

        A pull request's address may be given as `text` or `repo`, and a range as `repo`.
        """
        spec = (self.changes or "").strip() or None
        if not spec and pull_page(self.text):
            return self.repo, self.text
        typed = (self.repo or "").strip()
        if not spec and (_PLAINLY_CHANGES.fullmatch(typed) or pull_page(typed)):
            return None, typed
        return self.repo, spec

    def about(self, repository: str | None) -> Self:
        """Return the request as a pipeline means it, with `repository` as the default.

        A task's prose, such as "Review the changes", is dropped: it is not the code to review.
        """
        is_code = self.text and ("```" in self.text or "\n@@ " in self.text)
        if is_code:
            return self
        named_repo, changes = replace(self, text=None).repo_and_changes
        return replace(self, text=None, repo=named_repo or repository, changes=changes)

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Return the request for `api` or `api main..fix`. Any longer text is a patch or code."""
        named = re.fullmatch(r"([\w./#:~^@-]*)(?: +([\w./#:~^@-]+))?", text.strip())
        if named:
            return cls(repo=named[1] or None, changes=named[2])
        return cls(text=text)


@dataclass(frozen=True)
class DiffSource:
    """Where a diff comes from: the `changes` of a repository, or pasted `material`.

    Material may come with the repository that it is about.
    """

    repository: Repository | None
    changes: Changes | None = None
    material: Material | None = None
    # Whether a path in the repository may not be read.
    is_barred: Callable[[str], bool] = lambda path: False

    @property
    def label(self) -> str:
        """Return what a reply calls the diff, such as "staged changes in api"."""
        if self.changes:
            return self.changes.label
        return self.material.name if self.material else ""

    @property
    def new_revision(self) -> str | None:
        """Return the revision that holds the changed files, or None for the working tree."""
        return self.changes.new_revision if self.changes else None

    async def read_files(self, names: Sequence[str]) -> dict[str, str]:
        """Return the text of each named file that exists and may be read, as after the change.

        For staged changes, it is the working tree's text and not the index's.
        """
        repository = self.repository
        if repository is None:
            return {}
        names = [name for name in names if not self.is_barred(name)]
        if not names:
            return {}
        revision = repository.revision
        if self.changes and self.changes.head:
            revision = self.changes.head
        if revision:
            repository = replace(repository, revision=revision)
            names = await list_tree(repository.git, revision, *names)
        else:
            names = [name for name in names if os.access(f"{repository.path}/{name}", os.F_OK)]
        contents = await asyncio.gather(
            *(repository.read(name, _MAX_SETTINGS_BYTES) for name in names)
        )
        found = zip(names, contents, strict=True)
        return {name: decode_without_zeros(data) for name, data in found if data}

    async def read_versions(
        self, context: Context, file: FileDiff, limit: int
    ) -> tuple[str | None, str | None]:
        """Return a file's text before and after the change, not yet redacted.

        A version is "" where the file does not exist, and None if it is off limits or has `limit`
        bytes or more.
        """
        if self.changes is None:
            return None, None

        async def read(revision: str | None, path: str, *, exists: bool) -> str | None:
            if not exists or not self.repository:
                return ""
            files = Files.of(context, replace(self.repository, revision=revision))
            data = await files.read(path, limit)
            if data is None or len(data) >= limit:
                return None
            return await asyncio.to_thread(decode_without_zeros, data)

        return await together(
            read(self.changes.base, file.old_path or file.path, exists=file.change != "new"),
            read(self.new_revision, file.path, exists=file.change != "deleted"),
        )


async def find_source(context: Context, request: DiffRequest) -> DiffSource:
    """Return the source of the diff that a request names, fetching it if need be."""
    # A model that calls an errand as a tool often fills the fields it does not need with "", so an
    # empty field counts as not given. Text that is only a pull request's address is no patch.
    if request.text and (request.changes or not pull_page(request.text)):
        if request.changes:
            raise UsageError("Give either a patch, or a branch or range, not both.")
        material = await asyncio.to_thread(from_text, request.name, request.text)
        has_repository = request.repo or len(context.scope.repositories) == 1
        named_repository = await select_one(context, request.repo) if has_repository else None
        return DiffSource(
            named_repository,
            material=material,
            is_barred=barred_path_test(context, named_repository),
        )
    repo, spec = request.repo_and_changes
    page = pull_page(spec)
    if page:
        repository = await repository_with_pull(context, repo, page)
    else:
        repository = await select_one(context, repo)
    with _naming_in_errors(repository):
        repository = await history_with_changes(context, repository, spec)
        changes = await changes_in(context, repository, spec)
    return DiffSource(repository, changes, is_barred=barred_path_test(context, repository))


async def history_with_changes(
    context: Context, repository: Repository, spec: str | None
) -> Repository:
    """Return the repository in which to find and read the changes that `spec` names."""
    if isinstance(repository, Mirror):
        return repository
    return await catch_up_for(context, await repository.with_filters_checked(), spec)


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
    if spec:
        return await named_changes(repository, spec)
    return await uncommitted_changes(repository)


async def read_diff(
    context: Context, source: DiffSource, *, thorough: bool = False
) -> tuple[DiffSource, DiffCollector]:
    """Read a diff, and return the source that was really read and what was kept of the diff.

    The source differs from the given one if nothing was staged: it is then the working tree.
    With `thorough`, enough lines are kept for many model calls, and otherwise for one.
    """
    if source.repository and source.changes:
        await guard_moved_files(context, source.repository, source.changes.head)
    attributes = (await source.read_files([".gitattributes"])).get(".gitattributes", "")
    room = THOROUGH_TOKENS if thorough else MOST_CALL_TOKENS
    is_barred = barred_path_test(context, source.repository if source.changes else None)
    new_collector = partial(
        DiffCollector, room, context.redact, generated_patterns(attributes), is_barred
    )
    diff = new_collector()
    if source.material:
        await asyncio.to_thread(parse_material, DiffParser(diff), source.material)
    elif source.repository and source.changes:
        # The model's library loads only once git has output, since an empty diff needs no model.
        prepare = partial(context.engine.runner.prepare, context)
        notebooks: list[FileDiff] = []
        # The collector sets notebooks aside in this list, to be added below as diffs of cells.
        diff.notebooks = notebooks
        with _naming_in_errors(source.repository):
            changes = await read_changes(
                DiffParser(diff), source.repository, source.changes, prepare
            )
            harmless = await harmless_in_diff(source.repository, changes, diff)
            if harmless:
                diff = new_collector(harmless)
                notebooks.clear()
                diff.notebooks = notebooks
                await read_changes(
                    DiffParser(diff), source.repository, replace(changes, otherwise=None), prepare
                )
            source = replace(source, changes=changes)
            diff.notebooks = None
            for file in notebooks:
                old, new = await source.read_versions(context, file, MAX_NOTEBOOK_BYTES)
                await asyncio.to_thread(_add_notebook, DiffParser(diff), file, old, new)
    return source, diff


def _add_notebook(parser: DiffParser, file: FileDiff, old: str | None, new: str | None) -> None:
    """Feed a notebook to `parser` as the diff of its cells, or by name if there is no such diff."""
    hunks = ""
    kind = "notebook that is damaged or too large"
    if old is not None and new is not None:
        with suppress(ValueError):
            hunks = cell_hunks(old, new)
            kind = "" if hunks else "notebook with no change in its cells"
    parser.add_hunks(FileDiff(file.path, file.change, kind, file.old_path), hunks)


@contextmanager
def _naming_in_errors(repository: Repository) -> Iterator[None]:
    """Put the repository's name in any GitError that the block raises."""
    try:
        yield
    except GitError as error:
        raise GitError(f"Cannot read {repository.name}: {str(error).rstrip('.')}.") from None


def barred_path_test(context: Context, repository: Repository | None) -> Callable[[str], bool]:
    """Return a test of whether a path is closed by the permission rules, or is Gofer's own data."""
    if repository is None:
        return lambda path: False
    is_guarded = context.permissions.guard("read_file")
    home = context.settings.home
    files = Files.of(context, repository)
    holds_home = repository.path in home.parents
    home_prefixes = (f"{home.relative_to(repository.path)}/",) if holds_home else ()
    return lambda path: path.startswith(home_prefixes) or is_guarded(files.name_of(path))
