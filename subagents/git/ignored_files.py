"""The files that git ignores, and which of them are worth keeping for an undo."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from subagents.base.errors import GitError
from subagents.base.paths import group_by_folder
from subagents.git.command import as_names
from subagents.git.discovery import DEPENDENCY_FOLDERS
from subagents.git.repository import Repository

# These folders hold other people's code. They are too large to walk before every command, unless
# a rule may hide some of it.
NOT_WALKED = frozenset({"node_modules", "site-packages", "__pycache__"})
# A name that is missing here only costs a copy, so doubtful ones such as `out` are left off.
_BUILT_FOLDERS = DEPENDENCY_FOLDERS | {
    "build",
    "_build",
    "dist",
    "htmlcov",
    ".next",
    ".nuxt",
    ".svelte-kit",
    ".turbo",
    ".parcel-cache",
    ".dart_tool",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".hypothesis",
}
_BUILT_ENDINGS = (
    ".o",
    ".a",
    ".so",
    ".dylib",
    ".pyc",
    ".class",
    ".egg-info",
    ".tsbuildinfo",
    ".coverage",
    ".eslintcache",
    ".DS_Store",
)


def is_build_output(path: str) -> bool:
    """Return whether an ignored file can be built or installed again, judging by its path."""
    names = path.split("/")
    is_in_built_folder = not _BUILT_FOLDERS.isdisjoint(names[:-1])
    return is_in_built_folder or any(name.endswith(_BUILT_ENDINGS) for name in names)


async def ignored_among(paths: Iterable[str], checkouts: Mapping[str, Repository]) -> set[str]:
    """Return those of the workspace's `paths` that their checkout ignores."""
    ignored: set[str] = set()
    by_checkout, _outside = group_by_folder(paths, checkouts)
    for folder, workspace_paths in by_checkout.items():
        # The dot keeps a leading colon from being read as pathspec magic.
        listing = as_names(f"./{path}" for path in workspace_paths)
        with suppress(GitError):
            output = await checkouts[folder].git(
                "check-ignore", "-z", "--stdin", stdin=listing, ok=(0, 1)
            )
            ignored |= {workspace_paths[path.removeprefix("./")] for path in output.names}
    return ignored
