"""`glob` and `grep`, across checkouts, mirrors and the files between them."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path

from subagents.base.errors import GoferError, UsageError
from subagents.base.globs import matches
from subagents.base.paths import is_under
from subagents.base.text import decode, one_line, shorten
from subagents.checkouts.folder import LooseFolder, empty_git_dir
from subagents.core.events import FileTouched
from subagents.engine import Context
from subagents.git.grep import Hit, grep
from subagents.git.queries import has_object
from subagents.git.repository import Repository
from subagents.secrets.redaction import is_secret_file
from subagents.tools.reading import enter, listed, may_show
from subagents.tools.tool import Tool
from subagents.tools.view import Place, View

MAX_HITS = 100
_MAX_HIT_LENGTH = 240
_MAYBE_PART_OF_A_KEY = re.compile(r"[A-Za-z0-9+/=]{40}|^\W*[A-Za-z0-9+/=]{16,}\W*$")


@dataclass(frozen=True)
class Glob:
    pattern: str = field(metadata={"description": "As in api/**/*.py or *.md.", "max_length": 500})


@dataclass(frozen=True)
class Grep:
    pattern: str = field(
        metadata={"description": "A Perl regex; (?i) ignores case.", "max_length": 2000}
    )
    path: str = field(default=".", metadata={"description": "A file or folder."})


@dataclass(frozen=True)
class _Source:
    """A repository or folder at `prefix`, of which only `part` is wanted."""

    prefix: str
    repository: Repository
    part: str = "."

    def path_of(self, inner: str) -> str:
        return inner if self.prefix == "." else f"{self.prefix}/{inner}"


async def glob_files(context: Context, call: Glob) -> str:
    pattern = call.pattern.strip().removeprefix(f"{context.settings.workspace}/")
    fixed = re.split(r"[*?[{]", pattern)[0]
    view, place = await enter(context, GLOB, os.path.dirname(fixed) or ".")

    async def find(source: _Source) -> list[str]:
        return await asyncio.to_thread(keep, source, await source.repository.files())

    def keep(source: _Source, files: list[str]) -> list[str]:
        tree = None if source.repository.revision else source.repository.path
        return [
            one_line(path)
            for inner in files
            if matches(pattern, path := source.path_of(inner))
            and (tree is None or os.path.isfile(tree / inner))
            and _shows(view, place, source, inner)
        ]

    found, failures = await _gather(view, place, find)
    return "\n".join([listed(sorted(set(found))) or "No file matches.", *failures])


async def grep_files(context: Context, call: Grep) -> str:
    if not call.pattern:
        raise UsageError("Give a pattern to look for.")
    view, place = await enter(context, GREP, call.path)
    # Hits that the rules hide must not use up the limit.
    limit = (MAX_HITS + 1) * (50 if context.permissions.hiding else 1)
    paths: dict[str, str] = {}

    async def find(source: _Source) -> list[str]:
        if len(paths) > MAX_HITS:
            return []
        part = [f":(literal){source.part}"]
        found = await grep(source.repository, [call.pattern], regex=True, paths=part, limit=limit)
        hits = [hit for hit in found.hits if _shows(view, place, source, hit.path)]
        if not hits and source.part != "." and source.repository.revision:
            await _require(view, place, source)
        lines = []
        for hit, text in await _redacted(context, source, hits[: MAX_HITS + 1]):
            path = source.path_of(hit.path)
            lines.append(f"{one_line(path)}:{hit.line}: {shorten(text.strip(), _MAX_HIT_LENGTH)}")
            paths[lines[-1]] = path
        return lines

    found, notes = await _gather(view, place, find)
    found = list(dict.fromkeys(found))
    if len(found) > MAX_HITS:
        notes.append("[There are more: narrow the pattern or the path]")
    for path in dict.fromkeys(paths[line] for line in found[:MAX_HITS]):
        context.emit(FileTouched(context.span, path, modified=False))
    return "\n".join([*(found[:MAX_HITS] or ["No line matches."]), *notes])


async def _require(view: View, place: Place, source: _Source) -> None:
    name = f"{source.repository.revision}:{source.part}"
    if not await has_object(source.repository.git, name):
        raise view.missing(place.path)


async def _redacted(context: Context, source: _Source, hits: list[Hit]) -> list[tuple[Hit, str]]:
    """A line of a private key is told only by the lines around it."""
    redact = context.redact
    whole: dict[str, list[str]] = {}
    for path in {hit.path for hit in hits if _MAYBE_PART_OF_A_KEY.search(hit.text)}:
        if "PRIVATE KEY" in (text := decode(await source.repository.read(path) or b"")):
            whole[path] = (await asyncio.to_thread(redact, text)).split("\n")
    return [
        (hit, "".join(whole[hit.path][hit.line - 1 : hit.line]))
        if hit.path in whole
        else (hit, redact(hit.text))
        for hit in hits
    ]


def _shows(view: View, start: Place, source: _Source, inner: str) -> bool:
    path = source.path_of(inner)
    if is_secret_file(path) or not may_show(view, start, path):
        return False
    if source.prefix in view.mirrors:
        return True
    file = source.repository.path / inner
    is_shadowed = view.in_mirror(path)
    return view.is_visible(file) and view.git_dirs.isdisjoint(file.parents) and not is_shadowed


async def _gather(
    view: View, place: Place, find: Callable[[_Source], Awaitable[list[str]]]
) -> tuple[list[str], list[str]]:
    """What `find` gives for everything at or below `place`, and what could not be searched."""
    slots = asyncio.Semaphore(view.context.settings.git_concurrency)

    async def attempt(source: _Source) -> list[str] | GoferError:
        try:
            async with slots:
                if source.prefix in view.mirrors:
                    source = _Source(
                        source.prefix, await _current(view, source.prefix), source.part
                    )
                return await find(source)
        except GoferError as error:
            return error

    sources = await _sources(view, place)
    results = await asyncio.gather(*map(attempt, sources))
    errors = {
        s.prefix: r for s, r in zip(sources, results, strict=True) if isinstance(r, GoferError)
    }
    if errors and len(errors) == len(sources):
        raise next(iter(errors.values()))
    found = [line for result in results if isinstance(result, list) for line in result]
    return found, [f"[{name} was not searched: {error}]" for name, error in errors.items()]


async def _current(view: View, top: str) -> Repository:
    checkout = view.workbench.own.get(top)
    return checkout.git if checkout else await view.workbench.pinned(view.mirrors[top])


async def _sources(view: View, place: Place) -> list[_Source]:
    named = {view.relative(path): item for path, item in view.checkouts.items()} | view.mirrors
    below = [_Source(name, item) for name, item in named.items() if is_under(name, place.path)]
    file = place.on_disk
    if place.path in named:
        return below
    if file and not os.path.lexists(file):
        if below:
            return below
        raise view.missing(place.path)
    if place.mirror:
        return [_Source(place.top, place.mirror, place.in_mirror)]
    return [await _holder(view, file), *below] if file else below


async def _holder(view: View, file: Path) -> _Source:
    """The checkout that `file` is in. An ignored file is searched when it is asked for by name."""
    checkout = next((view.checkouts[at] for at in file.parents if at in view.checkouts), None)
    if checkout and file.is_dir():
        part = str(file.relative_to(checkout.path))
        if (await checkout.git("check-ignore", "-q", f"./{part}", ok=(0, 1, 128))).code == 1:
            return _Source(view.relative(checkout.path), checkout, part)
    settings = view.context.settings
    folder, part = (file, ".") if file.is_dir() else (file.parent, file.name)
    loose = LooseFolder(
        name=view.relative(folder),
        path=folder,
        timeout=settings.git_timeout,
        scratch=settings.home,
        git_dir=empty_git_dir(settings.home),
        with_ignored=part != ".",
    )
    return _Source(loose.name, loose, part)


GLOB = Tool(
    name="glob",
    description="Find files by name, in every repository. Ignored files are left out.",
    arguments=Glob,
    function=glob_files,
    effect="reads",
    authorizes=True,
)
GREP = Tool(
    name="grep",
    description="Find lines by their content, as path:line: text. Ignored files are left out.",
    arguments=Grep,
    function=grep_files,
    effect="reads",
    authorizes=True,
)
