"""Which files are tests, which decide what tests run, and a tree with another commit's tests."""

import re
from collections.abc import Callable

from subagents.checkouts.private_git import PrivateGit
from subagents.git.command import as_names
from subagents.git.queries import write_index_tree
from subagents.testing.lockfiles import decides_install

# These are the tests, their data, and the files that set up nothing but a test runner.
_TEST_PATH = re.compile(
    r"(?:^|/)(?:[Tt]ests?|specs?|e2e|testdata|__(?:tests|mocks|snapshots|fixtures)__)/"
    r"|(?:^|/)(?:tests?[_.-][^/]*|conftest\.py|pytest\.ini|(?:jest|vitest)\.config\.\w+)$"
    r"|(?:[_.-]tests?|[.-]spec|Tests?)\.\w+$|_spec\.rb$"
)
# Besides the manifests, these files can say which tests run, and how.
_RUNNER_SETTINGS = re.compile(
    r"(?:^|/)(?:(?:GNU)?[Mm]akefile|CMakeLists\.txt|[Jj]ustfile|tox\.ini|noxfile\.py|conftest\.py"
    r"|pytest\.ini|\.mocharc\.\w+|(?:jest|vite|vitest)\.config\.\w+|[^/]*test[^/]*\.sh)$"
)
_PROSE_PATH = re.compile(r"\.(?:mdx?|rst|adoc)$|(?:^|/)(?:CHANGE[A-Z]*|NEWS|README)(?:\.txt)?$")


def is_test_path(path: str) -> bool:
    """Return whether a file belongs to the tests, by its name and its folders."""
    return bool(_TEST_PATH.search(path))


def is_prose_path(path: str) -> bool:
    return bool(_PROSE_PATH.search(path))


def sets_up_tests(path: str) -> bool:
    """Return whether a file is a manifest, a build file or a runner's settings."""
    return decides_install(path) or bool(_RUNNER_SETTINGS.search(path))


def files_named_in(command: str) -> set[str]:
    """Return the words of a shell command that may be paths in the repository."""
    return {word.removeprefix("./") for word in re.findall(r"[\w./+-]+", command)}


async def tree_with_files_of(
    git: PrivateGit, commit: str, other: str, is_taken: Callable[[str], bool]
) -> str:
    """Return the tree of `commit`, with the paths that `is_taken` as the `other` commit has them.

    This uses the git folder's index, so only one call may be under way in it.
    """
    changes = await git.raw_changes(commit, other)
    # The mode of an absent file takes it out of the index, so what `other` lacks goes too.
    entries = [
        f"{change.mode} {change.id}\t{change.path}" for change in changes if is_taken(change.path)
    ]
    await git.git("read-tree", commit)
    await git.git("update-index", "-z", "--index-info", stdin=as_names(entries))
    return await write_index_tree(git.git)
