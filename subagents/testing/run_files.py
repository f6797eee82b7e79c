"""Writing a tree's files into a folder for a test run, without the secret and hidden ones.

The folder gets `tree/` with the files, `home/` as the command's home, and git's `index`.
"""

import asyncio
import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from subagents.base.errors import GitError
from subagents.base.locks import locked
from subagents.checkouts.folder import open_git_folder
from subagents.checkouts.moved_files import guard_moved_files
from subagents.checkouts.own_checkout import write_tree
from subagents.checkouts.private_git import PrivateGit
from subagents.checkouts.topic import Topic
from subagents.core.context import BaseContext
from subagents.git.changes import default_tip
from subagents.git.filtered_history import has_hidden_path
from subagents.git.queries import is_ancestor
from subagents.git.secret_files import harmless_at
from subagents.sandbox.command import Mount, MountKind
from subagents.sandbox.sandbox import Sandbox
from subagents.sandbox.version_managers import variables_for_checkout
from subagents.secrets.redaction import is_secret_file
from subagents.testing.clone import writing
from subagents.testing.clone.plan import ClonePlan, MissingPart, plan_clone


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
    clone: ClonePlan
    # The variables for the toolchain versions that the operator has pinned outside of git.
    versions: dict[str, str]

    @property
    def missing(self) -> list[MissingPart]:
        """The submodules and the Git LFS content that could not be had, each with its reason."""
        return self.clone.missing


class RunFiles:
    """The files of one repository, as far as a caller's test runs may see them."""

    def __init__(self, context: BaseContext, git: PrivateGit, topic: Topic) -> None:
        self.context = context
        self.git = git
        self.topic = topic
        self._prefix = git.prefix_in(context.settings.workspace)
        # For each list of the topic's parents, whether its history has a file that a rule hides.
        self._has_hidden_files: dict[tuple[str, ...], bool] = {}
        self._plans: dict[str, ClonePlan] = {}
        self._planning = asyncio.Lock()

    def cache_key(self, *parts: object) -> str:
        """Return a key for `parts` that only callers who see the same files share."""
        hiding_rules = sorted(map(str, self.context.permissions.read_guards))
        owner = (self.context.caller.guild_id, self.git.source.key, hiding_rules)
        scope = self.context.scope
        if not scope.whole_workspace:  # The caller's other repositories may be its submodules.
            parts += (sorted(repository.key for repository in scope.repositories),)
        return hashlib.sha256(ascii((owner, parts)).encode()).hexdigest()[:32]

    @property
    def place(self) -> Path:
        """The path at which commands see the repository, if the sandbox can move folders.

        It is the same in test runs and in the shell, since an install remembers where it lies.
        """
        return self.context.settings.workspace / self._prefix

    async def plan(self, tree: str) -> ClonePlan:
        """Return the submodules and the Git LFS content of `tree`, which are sought only once."""
        async with self._planning:
            if tree not in self._plans:
                for commit in self.topic.parents:
                    await guard_moved_files(self.context, self.git, commit, self.git.source)
                self._plans[tree] = await plan_clone(self.context, self.git, tree)
        return self._plans[tree]

    async def write(
        self, sandbox: Sandbox, tree: str, folder: Path, *, underlays: Underlays
    ) -> WrittenTree:
        """Write the files of `tree` into `folder`, and return how to show them to a command.

        As in a fresh clone, it gets its submodules, its LFS content and a `.git` folder with tags.
        """
        plan = await self.plan(tree)
        is_hidden = self._hidden_path_test()
        (folder / "tree").mkdir(parents=True, exist_ok=True)
        left_out = await write_tree(self.git, tree, is_hidden, _git_environment(folder))
        await writing.write_lfs_content(plan.top, folder / "tree", _git_environment(folder))
        place = self.place if sandbox.moves_folders else folder / "tree"
        mounts = [Mount(MountKind.WRITABLE, place, folder / "tree", underlays.tree)]
        has_hidden_files = await self._history_has_hidden_files()
        if not has_hidden_files:  # Otherwise git would let the tests read the hidden files.
            await self._add_git_folder(tree, folder)
            mounts += self.git.object_mounts(place, moves_folders=sandbox.moves_folders)
            mounts += writing.submodule_mounts(plan, place, moves_folders=sandbox.moves_folders)
        home = sandbox.home_in(folder / "home", underlay=underlays.home)
        secret_files = writing.name_secret_files(plan, plan.top, left_out)
        secret_files += await writing.write_submodules(
            plan, folder / "tree", folder, with_git_folders=not has_hidden_files
        )
        has_hidden_files |= any(submodule.has_hidden_files for submodule in plan.submodules)
        versions = variables_for_checkout(self.git.source.original.path, folder / "tree")
        return WrittenTree(
            folder, place, mounts, home, secret_files, has_hidden_files, plan, versions
        )

    async def fill_submodules(self, tree: str, checkout: Path) -> None:
        """Write the submodules of `tree`, with no `.git`, into a checkout unless it has them."""
        plan = await self.plan(tree)
        wanted = ascii([(submodule.prefix, submodule.id) for submodule in plan.submodules])
        indexes = self.git.scratch / "filled-submodules"
        record = indexes / "commits"
        are_present = all(any((checkout / each.prefix).glob("*")) for each in plan.submodules)
        if not plan.submodules or (
            are_present and record.exists() and record.read_text() == wanted
        ):
            return
        indexes.mkdir(exist_ok=True)
        async with locked(indexes):
            await writing.write_submodules(plan, checkout, indexes, with_git_folders=False)
            record.write_text(wanted)

    async def added_files(self, written: WrittenTree) -> list[str]:
        """Return what commands have added to a written tree. A folder ends with a slash."""
        folder = written.folder
        added = await self.git.names(*writing.LIST_ADDED, env=_git_environment(folder))
        return added + await writing.added_in_submodules(written.clone, folder / "tree", folder)

    async def remove_tracked_files(self, written: WrittenTree) -> None:
        """Remove what `write` put into a folder, which leaves only what commands have added."""
        folder = written.folder
        await writing.remove_submodules(written.clone, folder / "tree", folder)
        await writing.remove_files(written.clone.top, folder / "tree", _git_environment(folder))

    async def lack_changes(self, old: str, new: str) -> bool:
        """Return whether test runs lack a file that is added or changed from `old` to `new`.

        Runs have no secret or hidden file, and no submodule or LFS content that cannot be had.
        """
        lacking = (await self.plan(new)).lacking
        if lacking and lacking - (await self.plan(old)).lacking:
            return True
        is_hidden = self._hidden_path_test()
        diff = ("diff-tree", "-r", "-z", "--diff-filter=d", old, new)
        changed = await self.git.names(*diff, "--name-only")
        harmless = await harmless_at(self.git.git, new, changed)
        secret = set(filter(is_secret_file, changed)) - harmless
        return bool(secret) or any(map(is_hidden, changed))

    async def is_on_default_branch(self, tree: str) -> bool:
        """Return whether `tree` has just the files of a commit that the default branch has had."""
        start = self.topic.start
        if self.topic.is_from_fork or not await self._has_files_of(start, tree):
            return False
        tip = await default_tip(self.git.source)
        with suppress(GitError):  # The work may lack a tip that has only just been fetched.
            return tip is not None and await is_ancestor(self.git.git, start, tip)
        return False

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
        await writing.add_git_folder(self.git, folder / "tree", head, folder / "index")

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
        repositories = [self.git.source, self.git]
        # A run gets the refs of both a checkout and Gofer's fetched copy of it.
        for lender in self.git.present_lenders():
            if lender != self.git.source.layout:
                repositories.append(open_git_folder(lender.git_dir, self.git.timeout))
        for repository in repositories:
            if await has_hidden_path(is_hidden, repository):
                return True
        return False


def _git_environment(folder: Path) -> dict[str, str]:
    """Return the variables that make git use the files and the index in a run's folder."""
    return {"GIT_WORK_TREE": f"{folder}/tree", "GIT_INDEX_FILE": f"{folder}/index"}
