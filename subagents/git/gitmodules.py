"""What a tree's `.gitmodules` says. Whoever can push has written it, so none of it is trusted."""

import re
from collections import defaultdict
from dataclasses import dataclass

from subagents.git.command import Git

GITMODULES = ".gitmodules"

_SETTINGS = r"^submodule\..*\.(path|url|update)$"
_LAST_PART_OF_URL = re.compile(r"[^/:]*$")


@dataclass(frozen=True)
class DeclaredSubmodule:
    """One section of `.gitmodules`."""

    name: str
    url: str
    # With `update = none`, a clone leaves the submodule's folder empty.
    is_skipped: bool


async def declared_submodules(git: Git, tree: str) -> dict[str, DeclaredSubmodule]:
    """Return the submodules that a tree or commit declares, by their paths.

    There are none if its `.gitmodules` is missing or cannot be parsed.
    """
    options = ("-z", "--no-includes", f"--blob={tree}:{GITMODULES}")
    output = await git("config", *options, "--get-regexp", _SETTINGS, ok=(0, 1, 128))
    sections: dict[str, dict[str, str]] = defaultdict(dict)
    for entry in output.names:
        key, _, value = entry.partition("\n")
        name, _, setting = key.removeprefix("submodule.").rpartition(".")
        sections[name][setting] = value
    declared = {}
    for name, section in sections.items():
        if "path" in section and "url" in section:
            is_skipped = section.get("update") == "none"
            declared[section["path"]] = DeclaredSubmodule(name, section["url"], is_skipped)
    return declared


def absolute_url(url: str, parent_url: str) -> str:
    """Return a submodule's `url`, resolving one such as `../lib` from `parent_url` as git does."""
    if not url.startswith(("./", "../")):
        return url
    base = parent_url.rstrip("/") + "/"
    while url.startswith(("./", "../")):
        step, _, url = url.partition("/")
        if step == "..":
            base = _LAST_PART_OF_URL.sub("", base.removesuffix("/"), count=1)
    return base + url
