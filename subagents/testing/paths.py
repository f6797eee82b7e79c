"""Which files are tests, which decide what tests run, and a tree with another commit's tests."""

import os
import re
from collections.abc import Callable, Sequence
from functools import partial

from subagents.checkouts.private_git import PrivateGit
from subagents.git.command import as_names
from subagents.git.queries import write_index_tree
from subagents.git.raw_diff import RawEntry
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
_CI_FILE = re.compile(
    r"\.(?:github|gitea|forgejo)/(?:workflows|actions|scripts)/"
    r"|\.(?:circleci|buildkite|woodpecker|gitlab|ci)/|ci/|Jenkinsfile$"
    r"|(?:\.gitlab-ci|\.woodpecker|\.drone|\.travis|\.?appveyor|\w+-pipelines)\.ya?ml$"
)
# These set up a linter, a type checker or a coverage tool.
_CHECK_SETTINGS = re.compile(
    r"(?:^|/)(?:\.\w+rc(?:\.\w+)?|\.(?:eslint|prettier)ignore|\.flake8|\.?ruff\.toml|\.?mypy\.ini"
    r"|\.?(?:codecov|golangci|rubocop|pre-commit-config)\.\w+|\.?(?:clippy|rustfmt)\.toml"
    r"|(?:eslint|prettier)\.config\.\w+|(?:tsconfig[\w.]*|pyrightconfig|biome)\.json)$"
)
_PROSE_PATH = re.compile(r"\.(?:mdx?|rst|adoc)$|(?:^|/)(?:CHANGE[A-Z]*|NEWS|README)(?:\.txt)?$")


def is_test_path(path: str) -> bool:
    """Return whether a file belongs to the tests, by its name and its folders."""
    return bool(_TEST_PATH.search(path)) and not is_ci_path(path)


def is_in_test_folder(path: str) -> bool:
    return is_test_path(f"{path.rpartition('/')[0]}/")


def is_ci_path(path: str) -> bool:
    return bool(_CI_FILE.match(path))


def is_prose_path(path: str) -> bool:
    return bool(_PROSE_PATH.search(path))


def sets_up_tests(path: str) -> bool:
    """Return whether a file is a manifest, a build file or a runner's settings."""
    return decides_install(path) or bool(_RUNNER_SETTINGS.search(path))


def sets_up_checks(path: str) -> bool:
    """Return whether a file has the settings of a linter, a type checker or a coverage tool."""
    return bool(_CHECK_SETTINGS.search(path))


def files_named_in(command: str) -> set[str]:
    """Return the words of a shell command that may be paths in the repository."""
    return {word.removeprefix("./") for word in re.findall(r"[\w./+-]+", command)}


async def tree_with_files_of(
    git: PrivateGit, commit: str, other: str, is_taken: Callable[[str], bool]
) -> str:
    """Return the tree of `commit`, with the paths that `is_taken` as the `other` commit has them.

    What `other` lacks of those paths goes too.
    """
    changes = await git.raw_changes(commit, other)
    taken = [change for change in changes if is_taken(change.path)]
    return await tree_with_entries(git, commit, taken)


async def tree_with_entries(git: PrivateGit, commit: str, entries: Sequence[RawEntry]) -> str:
    """Return the tree of `commit`, with each entry's path as the new side of that entry has it."""
    index = git.scratch / f"index-{os.urandom(6).hex()}"
    run = partial(git.git, env={"GIT_INDEX_FILE": str(index)})
    # The mode of an absent file takes it out of the index.
    lines = [f"{entry.mode} {entry.id}\t{entry.path}" for entry in entries]
    try:
        await run("read-tree", commit)
        await run("update-index", "-z", "--index-info", stdin=as_names(lines))
        return await write_index_tree(run)
    finally:
        index.unlink(missing_ok=True)
