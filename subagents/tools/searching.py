"""The `glob` and `grep` tools, which search checkouts, mirrors and the files between them."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from subagents.base.errors import GoferError, UsageError
from subagents.base.globs import covers, matches
from subagents.base.paths import is_under
from subagents.base.text import one_line
from subagents.checkouts.folder import LooseFolder, empty_git_dir
from subagents.core.events import FileTouched
from subagents.engine import Context
from subagents.git.grep import grep
from subagents.git.queries import has_object
from subagents.git.repository import Repository
from subagents.git.secret_files import without_secret_files
from subagents.tools.hits import FileHits, show_hits
from subagents.tools.reading import MAX_CHARACTERS, join_entries, may_show, open_for_reading
from subagents.tools.tool import Tool
from subagents.tools.view import ResolvedPath, WorkspaceView

MAX_HITS = 100
# Where rules hide files, git is asked for this many times as many hits as are shown.
_HIT_FACTOR_WITH_GUARDS = 50

Found = TypeVar("Found")


@dataclass(frozen=True)
class GlobCall:
    pattern: str = field(metadata={"description": "As in api/**/*.py or *.md.", "max_length": 500})


@dataclass(frozen=True)
class GrepCall:
    pattern: str = field(
        metadata={"description": "A Perl regex; (?i) ignores case.", "max_length": 2000}
    )
    path: str = field(default=".", metadata={"description": "A file or folder."})
    glob: str = field(default="", metadata={"description": "As in *.py."})
    context: int = field(default=0, metadata={"description": "Lines around.", "ge": 0})


@dataclass(frozen=True)
class _Source:
    """A repository or a loose folder to search, which lies at `prefix` in the workspace.

    Only the file or folder `part` within it is wanted.
    """

    prefix: str
    repository: Repository
    part: str = "."

    def path_of(self, inner: str) -> str:
        """Return the workspace path of a path within this source."""
        return inner if self.prefix == "." else f"{self.prefix}/{inner}"


async def glob_files(context: Context, call: GlobCall) -> str:
    """Run the `glob` tool: return the paths that match a pattern, in every repository."""
    pattern = call.pattern.strip().removeprefix(f"{context.settings.workspace}/")
    before_wildcards = re.split(r"[*?[{]", pattern)[0]
    view, target = await open_for_reading(context, GLOB, os.path.dirname(before_wildcards) or ".")

    def matching_paths(source: _Source, files: list[str]) -> list[str]:
        """Return those of a source's files that match, and that the rules let be shown."""
        working_tree = None if source.repository.revision else source.repository.path
        paths = []
        for inner in files:
            path = source.path_of(inner)
            if not matches(pattern, path):
                continue
            # Git still lists a tracked file that has been deleted.
            exists = working_tree is None or os.path.isfile(working_tree / inner)
            if exists and _may_list(view, target, source, inner):
                paths.append(inner)
        return paths

    async def search(source: _Source) -> list[str]:
        matching = await asyncio.to_thread(matching_paths, source, await source.repository.files())
        shown = await without_secret_files(source.repository, matching)
        return [one_line(source.path_of(inner)) for inner in shown]

    paths, notes = await _search_all(view, target, search)
    return "\n".join([join_entries(sorted(set(paths))) or "No file matches.", *notes])


async def grep_files(context: Context, call: GrepCall) -> str:
    """Run the `grep` tool: return the redacted lines that match a pattern, as `path:line: text`."""
    if not call.pattern:
        raise UsageError("Give a pattern to look for.")
    view, target = await open_for_reading(context, GREP, call.path)
    limit = MAX_HITS + 1
    if context.permissions.read_guards:  # Hits that the rules hide must not use up the limit.
        limit *= _HIT_FACTOR_WITH_GUARDS
    glob = call.glob.strip().removeprefix(f"{context.settings.workspace}/")
    found_so_far: set[tuple[str, int]] = set()

    async def search(source: _Source) -> list[FileHits]:
        """Return the hits in one source by file, unless enough have been found already."""
        if len(found_so_far) > MAX_HITS:
            return []
        part = [f":(literal){source.part}"]
        # One file on disk is searched as a loose one, of which git cannot say that it is tracked.
        # But `open_for_reading` has checked it.
        checked_path = source.part if target.on_disk else None
        result = await grep(
            source.repository,
            [call.pattern],
            regex=True,
            paths=part,
            limit=limit,
            checked_path=checked_path,
            is_wanted=lambda inner: _passes_filter(glob, source.path_of(inner)),
        )
        hits = [hit for hit in result.hits if _may_list(view, target, source, hit.path)]
        is_path_at_revision = source.part != "." and source.repository.revision
        if not hits and is_path_at_revision:
            await _require_part_exists(view, target, source)
        files: dict[str, FileHits] = {}
        for hit in hits[: MAX_HITS + 1]:
            path = source.path_of(hit.path)
            files.setdefault(path, FileHits(path, source.repository)).hits.append(hit)
            found_so_far.add((path, hit.line))
        return list(files.values())

    files, notes = await _search_all(view, target, search)
    lines, has_more = await _show_first_hits(context, files, call.context)
    if has_more:
        notes.append("[There are more: narrow the pattern or the path]")
    if not lines:
        lines = [f"No line matches in {one_line(glob)}." if glob else "No line matches."]
    return "\n".join([*lines, *notes])


def _passes_filter(glob: str, path: str) -> bool:
    """Return whether `glob` selects a file. It may match from any folder on, and `!` inverts it."""
    if not glob:
        return True
    is_match = covers(f"**/{glob.removeprefix('!')}", path)
    return not is_match if glob.startswith("!") else is_match


async def _show_first_hits(
    context: Context, files: list[FileHits], lines_around: int
) -> tuple[list[str], bool]:
    """Return the lines of as many hits as an answer has room for, and whether there are more."""
    lines: list[str] = []
    hits_left = MAX_HITS
    characters_left = MAX_CHARACTERS
    # Two sources can hold the same file.
    for file in {file.path: file for file in files}.values():
        if hits_left <= 0:
            return lines, True
        first_hits = replace(file, hits=file.hits[:hits_left])
        hits_left -= len(file.hits)
        context.emit(FileTouched(context.span, file.path, modified=False))
        for line in await show_hits(first_hits, lines_around, context.redact):
            characters_left -= len(line) + 1
            if characters_left < 0:
                return lines, True
            lines.append(line)
    return lines, hits_left < 0


async def _require_part_exists(view: WorkspaceView, target: ResolvedPath, source: _Source) -> None:
    """Raise GoferError if the source's revision does not have the path that is searched."""
    name = f"{source.repository.revision}:{source.part}"
    if not await has_object(source.repository.git, name):
        raise view.not_found(target.path)


def _may_list(view: WorkspaceView, start: ResolvedPath, source: _Source, inner: str) -> bool:
    """Return whether a search that began at `start` may show the file `inner` of a source."""
    path = source.path_of(inner)
    if not may_show(view, start, path):
        return False
    if source.prefix in view.mirrors:
        return True
    file = source.repository.path / inner
    # A file on disk is not shown where a mirror stands in its place.
    is_shadowed = view.in_mirror(path)
    is_outside_git_folders = view.git_dirs.isdisjoint(file.parents)
    return view.is_visible(file) and is_outside_git_folders and not is_shadowed


async def _search_all(
    view: WorkspaceView, target: ResolvedPath, search: Callable[[_Source], Awaitable[list[Found]]]
) -> tuple[list[Found], list[str]]:
    """Search all that is at or below `target`. Return the finds, and a note on each failure.

    If every source fails, the first error is raised.
    """
    slots = asyncio.Semaphore(view.context.settings.git_concurrency)

    async def attempt(source: _Source) -> list[Found] | GoferError:
        """Search one source, and return an error rather than raise it."""
        try:
            async with slots:
                if source.prefix in view.mirrors:
                    current = await view.mirror_as_seen(source.prefix)
                    source = replace(source, repository=current)
                return await search(source)
        except GoferError as error:
            return error

    sources = await _sources_at(view, target)
    results = await asyncio.gather(*map(attempt, sources))
    found = []
    errors = {}
    for source, result in zip(sources, results, strict=True):
        if isinstance(result, GoferError):
            errors[source.prefix] = result
        else:
            found += result
    if errors and len(errors) == len(sources):
        raise next(iter(errors.values()))
    return found, [f"[{name} was not searched: {error}]" for name, error in errors.items()]


async def _sources_at(view: WorkspaceView, target: ResolvedPath) -> list[_Source]:
    """Return the sources to search for `target`.

    They are the repository or loose folder that `target` lies in, and the repositories below it.
    """
    repositories = {view.relative(path): checkout for path, checkout in view.checkouts.items()}
    repositories |= view.mirrors
    sources_below = [
        _Source(folder, repository)
        for folder, repository in repositories.items()
        if is_under(folder, target.path)
    ]
    if target.path in repositories:
        return sources_below
    file = target.on_disk
    if file and not os.path.lexists(file):
        if sources_below:
            return sources_below
        raise view.not_found(target.path)
    if target.mirror:
        return [_Source(target.mirror_folder, target.mirror, target.path_in_mirror)]
    if file:
        return [await _source_holding(view, file), *sources_below]
    return sources_below


async def _source_holding(view: WorkspaceView, file: Path) -> _Source:
    """Return the source in which to search a file or folder on disk.

    A folder that git does not ignore is searched in its checkout. Anything else is searched as
    loose files, so that an ignored file is found when it is asked for by name.
    """
    holders = (view.checkouts[parent] for parent in file.parents if parent in view.checkouts)
    checkout = next(holders, None)
    if checkout and file.is_dir():
        part = str(file.relative_to(checkout.path))
        check = await checkout.git("check-ignore", "-q", f"./{part}", ok=(0, 1, 128))
        if check.code == 1:  # The folder is not ignored.
            return _Source(view.relative(checkout.path), checkout, part)
    settings = view.context.settings
    is_folder = file.is_dir()
    folder = file if is_folder else file.parent
    loose = LooseFolder(
        name=view.relative(folder),
        path=folder,
        timeout=settings.git_timeout,
        scratch=settings.home,
        git_dir=empty_git_dir(settings.home),
        with_ignored=not is_folder,
    )
    return _Source(loose.name, loose, "." if is_folder else file.name)


GLOB = Tool(
    name="glob",
    description="Find files by name, in every repository. Ignored files are left out.",
    arguments=GlobCall,
    function=glob_files,
    effect="reads",
    authorizes=True,
)
GREP = Tool(
    name="grep",
    description="Find lines by their content, as path:line: text. Ignored files are left out.",
    arguments=GrepCall,
    function=grep_files,
    effect="reads",
    authorizes=True,
)
