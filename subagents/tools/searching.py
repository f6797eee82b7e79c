"""The `glob` and `grep` tools, which search checkouts, mirrors and the files between them."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from subagents.base.errors import GoferError, UsageError
from subagents.base.globs import matches
from subagents.base.paths import is_under
from subagents.base.text import decode, one_line, shorten
from subagents.checkouts.folder import LooseFolder, empty_git_dir
from subagents.core.events import FileTouched
from subagents.engine import Context
from subagents.git.grep import GrepHit, grep
from subagents.git.queries import has_object
from subagents.git.repository import Repository
from subagents.git.secret_files import without_secret_files
from subagents.tools.reading import join_entries, may_show, open_for_reading
from subagents.tools.tool import Tool
from subagents.tools.view import ResolvedPath, WorkspaceView

MAX_HITS = 100
_MAX_HIT_LENGTH = 240
# Where rules hide files, git is asked for this many times as many hits as are shown.
_HIT_FACTOR_WITH_GUARDS = 50
# This matches a run of base64, as a line in the middle of a private key is.
_MAYBE_PART_OF_A_KEY = re.compile(r"[A-Za-z0-9+/=]{40}|^\W*[A-Za-z0-9+/=]{16,}\W*$")


@dataclass(frozen=True)
class GlobCall:
    pattern: str = field(metadata={"description": "As in api/**/*.py or *.md.", "max_length": 500})


@dataclass(frozen=True)
class GrepCall:
    pattern: str = field(
        metadata={"description": "A Perl regex; (?i) ignores case.", "max_length": 2000}
    )
    path: str = field(default=".", metadata={"description": "A file or folder."})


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
    path_by_line: dict[str, str] = {}

    async def search(source: _Source) -> list[str]:
        """Return the matching lines of one source, unless enough have been found already."""
        if len(path_by_line) > MAX_HITS:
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
        )
        hits = [hit for hit in result.hits if _may_list(view, target, source, hit.path)]
        is_path_at_revision = source.part != "." and source.repository.revision
        if not hits and is_path_at_revision:
            await _require_part_exists(view, target, source)
        lines = []
        for hit, text in await _redact_hits(context, source, hits[: MAX_HITS + 1]):
            path = source.path_of(hit.path)
            line = f"{one_line(path)}:{hit.line}: {shorten(text.strip(), _MAX_HIT_LENGTH)}"
            lines.append(line)
            path_by_line[line] = path
        return lines

    lines, notes = await _search_all(view, target, search)
    lines = list(dict.fromkeys(lines))
    if len(lines) > MAX_HITS:
        notes.append("[There are more: narrow the pattern or the path]")
    shown = lines[:MAX_HITS]
    for path in dict.fromkeys(path_by_line[line] for line in shown):
        context.emit(FileTouched(context.span, path, modified=False))
    return "\n".join([*(shown or ["No line matches."]), *notes])


async def _require_part_exists(view: WorkspaceView, target: ResolvedPath, source: _Source) -> None:
    """Raise GoferError if the source's revision does not have the path that is searched."""
    name = f"{source.repository.revision}:{source.part}"
    if not await has_object(source.repository.git, name):
        raise view.not_found(target.path)


async def _redact_hits(
    context: Context, source: _Source, hits: list[GrepHit]
) -> list[tuple[GrepHit, str]]:
    """Return each hit with its redacted text.

    A line of a private key can be recognised only by the lines around it, so a file that may hold
    a key is redacted as a whole.
    """
    redacted_files: dict[str, list[str]] = {}
    for path in {hit.path for hit in hits if _MAYBE_PART_OF_A_KEY.search(hit.text)}:
        content = decode(await source.repository.read(path) or b"")
        if "PRIVATE KEY" in content:
            redacted = await asyncio.to_thread(context.redact, content)
            redacted_files[path] = redacted.split("\n")
    results = []
    for hit in hits:
        if hit.path in redacted_files:
            # The slice is empty if the file has become shorter since it was searched.
            text = "".join(redacted_files[hit.path][hit.line - 1 : hit.line])
        else:
            text = context.redact(hit.text)
        results.append((hit, text))
    return results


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
    view: WorkspaceView, target: ResolvedPath, search: Callable[[_Source], Awaitable[list[str]]]
) -> tuple[list[str], list[str]]:
    """Search all that is at or below `target`. Return the lines, and a note on each failure.

    If every source fails, the first error is raised.
    """
    slots = asyncio.Semaphore(view.context.settings.git_concurrency)

    async def attempt(source: _Source) -> list[str] | GoferError:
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
    lines = []
    errors = {}
    for source, result in zip(sources, results, strict=True):
        if isinstance(result, GoferError):
            errors[source.prefix] = result
        else:
            lines += result
    if errors and len(errors) == len(sources):
        raise next(iter(errors.values()))
    return lines, [f"[{name} was not searched: {error}]" for name, error in errors.items()]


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
