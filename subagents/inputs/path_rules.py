"""Finds which files the operator's rules about paths match, for `gofer doctor`."""

import asyncio
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from subagents.base.errors import GitError
from subagents.base.fuzzy import nearest
from subagents.base.globs import covers
from subagents.engine import Context
from subagents.git.ignored_files import NOT_WALKED
from subagents.permissions.rules import Rule

# A path must be this alike to a pattern for the pattern to count as its misspelling.
_MISSPELLING_PERCENT = 80


@dataclass(frozen=True)
class RuleMatch:
    """What one rule about paths matches in the workspace."""

    setting: str
    rule: Rule
    # The uppermost path that it matches, if there is one.
    example: str | None
    # A rule that was probably meant, if this one matches nothing from the top of the workspace.
    suggestion: Rule | None = None


async def match_path_rules(context: Context) -> list[RuleMatch]:
    """Return, for each rule about paths, what it matches on disk or in a mirror."""
    rules = [(setting, rule) for setting, rule in context.settings.rules() if rule.is_about_paths]
    if not rules:
        return []
    all_paths = await asyncio.to_thread(
        _paths_on_disk, context.settings.workspace, context.settings.home
    )
    all_paths |= await _paths_in_mirrors(context)
    paths = sorted(all_paths, key=lambda path: (path.count("/"), path))
    return [
        await asyncio.to_thread(_match_rule, context, setting, rule, paths)
        for setting, rule in rules
    ]


def _paths_on_disk(workspace: Path, home: Path) -> set[str]:
    """Return the workspace's files and folders.

    Ignored files count too, since rules are often about those.
    """
    paths: set[str] = set()
    for folder, subfolders, files in os.walk(workspace):
        inner = Path(folder).relative_to(workspace)
        paths.update(str(inner / name) for name in (*subfolders, *files))
        skipped = (".git", *NOT_WALKED)
        subfolders[:] = [
            name for name in subfolders if name not in skipped and Path(folder, name) != home
        ]
    return paths


async def _paths_in_mirrors(context: Context) -> set[str]:
    paths = set()
    for repository in context.scope.repositories:
        if repository.revision or repository.layout.bare:
            prefix = repository.prefix_in(context.settings.workspace)
            with suppress(GitError):  # The doctor's check of the workspace reports the error.
                listing = await repository.git("ls-tree", "-rtz", "--name-only", "HEAD")
                paths |= {prefix + path for path in listing.names}
    return paths


def _match_rule(context: Context, setting: str, rule: Rule, paths: list[str]) -> RuleMatch:
    """Return the first of `paths` that the rule matches, and a better rule if it seems mistyped."""
    pattern = rule.pattern or ""
    if setting == "allow":
        matching = (path for path in paths if covers(pattern, path))
    else:
        locations = context.permissions.locations
        matching = (path for path in (".", *paths) if locations.covers(pattern, path))
    example = next(matching, None)
    if example:
        better_pattern = (
            None if covers(pattern, example) else _with_leading_folders(pattern, [example])
        )
    else:
        better_pattern = _with_leading_folders(pattern, paths) or _nearest_path(pattern, paths)
    suggestion = replace(rule, pattern=better_pattern) if better_pattern else None
    return RuleMatch(setting, rule, example, suggestion)


def _with_leading_folders(pattern: str, paths: list[str]) -> str | None:
    """Return the pattern with the folders in front that make it match one of `paths`, or None."""
    pattern = pattern.removeprefix("./")
    for path in paths:
        if covers(f"**/{pattern}", path):
            names = path.split("/")
            candidates = ("/".join([*names[:depth], pattern]) for depth in range(len(names)))
            return next((candidate for candidate in candidates if covers(candidate, path)), None)
    return None


def _nearest_path(pattern: str, paths: list[str]) -> str | None:
    """Return the path that `pattern` is probably a misspelling of."""
    return next(iter(nearest(pattern.removesuffix("/**"), paths, least=_MISSPELLING_PERCENT)), None)
