"""Writing planned submodules and Git LFS content into a folder, and taking them out again.

The folder may hold what a repository's `setup` left, so no link in it is ever followed.
"""

import asyncio
import hashlib
import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from subagents.base.files import remove_tree
from subagents.checkouts.own_checkout import write_tree
from subagents.checkouts.private_git import PrivateGit
from subagents.git.command import as_names
from subagents.git.queries import empty_tree
from subagents.sandbox.command import Mount
from subagents.testing.clone.plan import ClonePlan, PlannedTree
from subagents.testing.clone.refs import write_refs

LIST_ADDED = ("ls-files", "-z", "--others", "--directory")


async def write_submodules(
    plan: ClonePlan, root: Path, indexes: Path, *, with_git_folders: bool
) -> list[str]:
    """Write the submodules of a tree into `root`, and return the secret files that are left out.

    `root` need not have the tree's own files. Git's indexes go into `indexes`, a folder that no
    command can reach. With `with_git_folders`, each submodule whose history has no hidden file
    gets a `.git`, which needs `submodule_mounts`.
    """
    secret_files = []
    for submodule in plan.submodules:
        folder = _make_real_folder(root, submodule.prefix)
        env = _git_environment(submodule, root, indexes)
        left_out = await write_tree(submodule.git, submodule.id, submodule.is_hidden, env)
        await write_lfs_content(submodule, folder, env)
        secret_files += name_secret_files(plan, submodule, left_out)
        if with_git_folders and not submodule.has_hidden_files:
            await add_git_folder(submodule.git, folder, submodule.id, Path(env["GIT_INDEX_FILE"]))
    for path in plan.submodule_folders:
        _make_real_folder(root, path)
    return secret_files


def submodule_mounts(plan: ClonePlan, seen_at: Path, *, moves_folders: bool) -> list[Mount]:
    """Return the mounts that lend objects to the submodules' `.git` folders below `seen_at`."""
    mounts = []
    for submodule in plan.submodules:
        if not submodule.has_hidden_files:
            place = seen_at / submodule.prefix
            mounts += submodule.git.object_mounts(place, moves_folders=moves_folders)
    # Two submodules may come from one repository.
    return list(dict.fromkeys(mounts))


async def added_in_submodules(plan: ClonePlan, root: Path, indexes: Path) -> list[str]:
    """Return what commands have added inside the submodules. A folder ends with a slash."""
    added = []
    for submodule in _submodules_still_in(plan, root):
        env = _git_environment(submodule, root, indexes)
        paths = await submodule.git.names(*LIST_ADDED, env=env)
        added += [submodule.prefix + path for path in paths]
    return added


async def remove_submodules(plan: ClonePlan, root: Path, indexes: Path) -> None:
    """Remove what `write_submodules` wrote, which leaves only what commands have added."""
    for submodule in reversed(_submodules_still_in(plan, root)):
        folder = root / submodule.prefix
        await remove_files(submodule, folder, _git_environment(submodule, root, indexes))


async def remove_files(tree: PlannedTree, folder: Path, env: Mapping[str, str]) -> None:
    """Remove from `folder` the files that the index named in `env` tracks, and the `.git`."""
    git = tree.git.git
    if tree.lfs_content:  # Git refuses to remove a skipped file that differs from the index.
        command = ("update-index", "--no-skip-worktree", "-z", "--stdin")
        await git(*command, stdin=as_names(tree.lfs_content), env=env)
    await git("read-tree", "--reset", "-u", await empty_tree(git), env=env)
    await asyncio.to_thread(_remove_git_folder, folder)


def name_secret_files(plan: ClonePlan, tree: PlannedTree, left_out: list[str]) -> list[str]:
    """Return the full paths of the secret files among those that `write_tree` has left out."""
    named_elsewhere = {*plan.submodule_folders, *(part.path for part in plan.missing)}
    paths = (tree.prefix + path for path in left_out if not tree.is_hidden(path))
    return [path for path in paths if path not in named_elsewhere]


async def write_lfs_content(tree: PlannedTree, folder: Path, env: Mapping[str, str]) -> None:
    """Replace the pointers that git has just written into `folder` by their content."""
    if not tree.lfs_content:
        return
    await asyncio.to_thread(_copy_lfs_content, tree.lfs_content, folder)
    # Git in a run has no filters, and would take the content for an edit of the pointer.
    command = ("update-index", "--skip-worktree", "-z", "--stdin")
    await tree.git.git(*command, stdin=as_names(tree.lfs_content), env=env)


async def add_git_folder(git: PrivateGit, folder: Path, head: str, index: Path) -> None:
    """Give the files in `folder` a `.git` with this HEAD and index, and with a clone's refs."""
    git_dir = folder / ".git"
    await asyncio.to_thread(_remove_git_folder, folder)
    await asyncio.to_thread(git.copy_to, folder)
    (git_dir / "HEAD").write_text(f"{head}\n")
    shutil.copyfile(index, git_dir / "index")
    remote = await git.remote()
    # The web address holds no password. A clone of a folder has an origin too.
    url = json.dumps(f"{remote.web}.git" if remote else ".", ensure_ascii=False)
    with (git_dir / "config").open("a") as config:
        config.write(f'[remote "origin"]\n\turl = {url}\n')
        config.write("\tfetch = +refs/heads/*:refs/remotes/origin/*\n")
        # As after `git clone --recurse-submodules`, all submodules count as initialised.
        config.write("[submodule]\n\tactive = .\n")
    await write_refs(git, git_dir)


def _submodules_still_in(plan: ClonePlan, root: Path) -> list[PlannedTree]:
    """Return the submodules whose folders no command has removed, or replaced by a link."""
    return [
        submodule
        for submodule in plan.submodules
        if (root / submodule.prefix).is_dir() and _has_no_links(root, submodule.prefix)
    ]


def _copy_lfs_content(content_by_path: dict[str, Path], folder: Path) -> None:
    for path, content in content_by_path.items():
        if _has_no_links(folder, path):
            shutil.copyfile(content, folder / path)


def _git_environment(submodule: PlannedTree, root: Path, indexes: Path) -> dict[str, str]:
    """Return the variables that make git use a submodule's files in `root`, and its own index."""
    name = hashlib.sha256(ascii(submodule.prefix).encode()).hexdigest()[:16]
    return {
        "GIT_WORK_TREE": str(root / submodule.prefix),
        "GIT_INDEX_FILE": str(indexes / f"index-{name}"),
    }


def _make_real_folder(root: Path, path: str) -> Path:
    """Create the folder `path` in `root`, replacing any link or file that is in the way."""
    folder = root
    for name in Path(path).parts:
        folder /= name
        if folder.is_symlink() or not folder.is_dir():
            folder.unlink(missing_ok=True)
            folder.mkdir()
    return folder


def _has_no_links(root: Path, path: str) -> bool:
    """Return whether `path` really lies at that place in `root`."""
    return Path(os.path.realpath(root / path)) == root.resolve() / path


def _remove_git_folder(folder: Path) -> None:
    """Remove the `.git` of `folder`, which a command may have turned into a file or a link."""
    remove_tree(folder / ".git")
    (folder / ".git").unlink(missing_ok=True)
