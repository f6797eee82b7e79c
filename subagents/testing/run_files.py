"""Writing a tree's files into a folder for a test run, without the secret and hidden ones.

The folder gets `tree/` with the files, `home/` as the command's home, and git's `index`.
"""

import asyncio
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from subagents.base.files import remove_tree
from subagents.checkouts.moved_files import guard_moved_files
from subagents.checkouts.own_checkout import write_tree
from subagents.checkouts.private_git import PrivateGit
from subagents.checkouts.topic import Topic
from subagents.core.context import BaseContext
from subagents.git.filtered_history import has_hidden_path
from subagents.git.queries import empty_tree
from subagents.git.secret_files import harmless_at
from subagents.sandbox.command import Mount, MountKind
from subagents.sandbox.sandbox import Sandbox
from subagents.secrets.redaction import is_secret_file

_SUBMODULE_MODE = "160000"
_LFS_POINTER = "^oid sha256:[0-9a-f]{64}$"


@dataclass(frozen=True)
class Underlays:
    """The folders of an install that show through a run's own, where the sandbox can do that."""

    tree: Path | None = None
    home: Path | None = None


@dataclass(frozen=True)
class WrittenTree:
    """A tree whose files are ready for a command in the sandbox."""

    # This is the real folder that holds `tree/` and `home/`.
    folder: Path
    # This is where a command sees the files.
    place: Path
    mounts: list[Mount]
    home: Mount
    # The secret files that were left out. Files that a rule hides are not even named.
    secret_files: list[str]
    # Whether the history has a file that a rule hides, which leaves the run without `.git`.
    has_hidden_files: bool


class RunFiles:
    """The files of one repository, as far as a caller's test runs may see them."""

    def __init__(self, context: BaseContext, git: PrivateGit, topic: Topic) -> None:
        self.context = context
        self.git = git
        self.topic = topic
        self._prefix = git.prefix_in(context.settings.workspace)
        # For each list of the topic's parents, whether its history has a file that a rule hides.
        self._has_hidden_files: dict[tuple[str, ...], bool] = {}

    def cache_key(self, *parts: object) -> str:
        """Return a key for `parts` that only callers who see the same files share."""
        hiding_rules = sorted(map(str, self.context.permissions.read_guards))
        owner = (self.context.caller.guild_id, self.git.source.key, hiding_rules)
        return hashlib.sha256(ascii((owner, parts)).encode()).hexdigest()[:32]

    @property
    def place(self) -> Path:
        """The path at which commands see the repository, if the sandbox can move folders.

        It is the same in test runs and in the shell, since an install remembers where it lies.
        """
        return self.context.settings.workspace / self._prefix

    async def write(
        self, sandbox: Sandbox, tree: str, folder: Path, *, underlays: Underlays
    ) -> WrittenTree:
        """Write the files of `tree` into `folder`, and return how to show them to a command.

        The tree gets a `.git` folder, so that tests can call git.
        """
        for commit in self.topic.parents:
            await guard_moved_files(self.context, self.git, commit, self.git.source)
        is_hidden = self._hidden_path_test()
        (folder / "tree").mkdir(parents=True, exist_ok=True)
        left_out = await write_tree(self.git, tree, is_hidden, _git_environment(folder))
        place = self.place if sandbox.moves_folders else folder / "tree"
        mounts = [Mount(MountKind.WRITABLE, place, folder / "tree", underlays.tree)]
        has_hidden_files = await self._history_has_hidden_files()
        if not has_hidden_files:  # Otherwise git would let the tests read the hidden files.
            await self._add_git_folder(tree, folder)
            mounts += self.git.object_mounts(place, moves_folders=sandbox.moves_folders)
        home = sandbox.home_in(folder / "home", underlay=underlays.home)
        secret_files = [path for path in left_out if not is_hidden(path)]
        return WrittenTree(folder, place, mounts, home, secret_files, has_hidden_files)

    async def added_files(self, folder: Path) -> list[str]:
        """Return what commands have added to a written tree. A folder ends with a slash."""
        return await self.git.names(
            "ls-files", "-z", "--others", "--directory", env=_git_environment(folder)
        )

    async def remove_tracked_files(self, folder: Path) -> None:
        """Remove what `write` put into `folder`, which leaves only what commands have added."""
        nothing = await empty_tree(self.git.git)
        await self.git.git("read-tree", "--reset", "-u", nothing, env=_git_environment(folder))
        await asyncio.to_thread(remove_tree, folder / "tree/.git")

    async def lack_changes(self, old: str, new: str) -> bool:
        """Return whether test runs lack a file that is added or changed from `old` to `new`.

        Runs have no secret file, no hidden file, no submodule and no Git LFS content.
        """
        is_hidden = self._hidden_path_test()
        diff = ("diff-tree", "-r", "-z", "--diff-filter=d", old, new)
        # The output alternates between a file's modes and ids, and its path.
        words = await self.git.names(*diff)
        harmless = await harmless_at(self.git.git, new, words[1::2])
        for details, path in zip(words[::2], words[1::2], strict=True):
            is_secret = is_secret_file(path) and path not in harmless
            new_mode = details.split()[1]
            if new_mode == _SUBMODULE_MODE or is_secret or is_hidden(path):
                return True
        lfs_pointer_changes = await self.git.names(*diff, f"-G{_LFS_POINTER}")
        return bool(lfs_pointer_changes)

    async def _add_git_folder(self, tree: str, folder: Path) -> None:
        """Give the written files a `.git` folder whose HEAD is a commit of `tree`.

        With `is_committed`, the topic's parent already is such a commit. Otherwise one is made.
        """
        parents = self.topic.parents
        is_committed = len(parents) == 1 and await self._has_files_of(parents[0], tree)
        if is_committed:
            head = parents[0]
        else:
            head = await self.git.commit_tree(tree, *parents)
        await asyncio.to_thread(self.git.copy_to, folder / "tree")
        (folder / "tree/.git/HEAD").write_text(f"{head}\n")
        (folder / "tree/.git/index").write_bytes((folder / "index").read_bytes())

    async def _has_files_of(self, commit: str, tree: str) -> bool:
        """Return whether `commit` has just the files of `tree`, which may be a commit too."""
        output = await self.git.git("rev-parse", f"{commit}^{{tree}}", f"{tree}^{{tree}}")
        return len(set(output.text.split())) == 1

    def _hidden_path_test(self) -> Callable[[str], bool]:
        """Return a function that tells whether a rule hides a path within the repository."""
        is_guarded = self.context.permissions.guard("read_file")
        return lambda path: is_guarded(self._prefix + path)

    async def _history_has_hidden_files(self) -> bool:
        """Return whether git knows of a file that a rule hides.

        Finding that out walks the whole history, so the answer is remembered.
        """
        parents = tuple(self.topic.parents)
        if parents not in self._has_hidden_files:
            self._has_hidden_files[parents] = await self._search_history_for_hidden_files()
        return self._has_hidden_files[parents]

    async def _search_history_for_hidden_files(self) -> bool:
        """Return whether the source's history or the work's own has a file that a rule hides."""
        folder = self.git.folder_in(self.context.settings.workspace)
        if not self.context.permissions.may_hide_below(folder):
            return False
        is_hidden = self._hidden_path_test()
        for repository in (self.git.source, self.git):
            if await has_hidden_path(is_hidden, repository):
                return True
        return False


def _git_environment(folder: Path) -> dict[str, str]:
    """Return the variables that make git use the files and the index in a run's folder."""
    return {"GIT_WORK_TREE": f"{folder}/tree", "GIT_INDEX_FILE": f"{folder}/index"}
