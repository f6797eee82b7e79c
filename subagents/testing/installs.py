"""What a repository's `setup` command installed, kept for as long as its lockfiles are the same."""

import asyncio
import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from subagents.base.errors import CHECK_HOME, GoferError
from subagents.base.files import read_regular, remove_stale, remove_tree
from subagents.base.locks import locked
from subagents.base.process import ProcessOutput, run_process
from subagents.checkouts.private_git import PrivateGit
from subagents.git.gitmodules import GITMODULES
from subagents.git.past_copy import PastCopy
from subagents.git.raw_diff import SUBMODULE
from subagents.sandbox.sandbox import Sandbox
from subagents.sandbox.version_managers import variables_for_checkout
from subagents.testing.lockfiles import decides_install
from subagents.testing.paths import files_named_in
from subagents.testing.run_files import RunFiles, Underlays, WrittenTree
from subagents.testing.run_folders import open_run_folder
from subagents.testing.setup_reads import CodeWatch
from subagents.testing.steps import StepRunner

_RECORD = "install.json"
_LONGEST_RECORD = 10_000
_COPY_SECONDS = 900
_NOT_COPIED = f"What the setup installed could not be copied. {CHECK_HOME}"
_BUILD = re.compile(
    r"(?:^|/)(?:dist|_?build|lib|out|target|esm?|cjs|types|gen(?:erated)?)/$"
    r"|\.(?:so|node|js|ts|pb\.go)$|_pb2\.py$"
)


@dataclass(frozen=True)
class Install:
    """A folder with what `setup` added to the repository, in `tree/`, and to its `home/`."""

    folder: Path
    # The files and folders that `setup` added to the repository. A folder ends with a slash.
    added: list[str]
    # The git tree on which `setup` ran.
    tree: str
    # Whether it has a copy of the repository's own Python package, as after `pip install .`.
    has_copy_of_code: bool
    # Where the sandbox cannot move folders, `setup` saw the real path `made_at` of `folder`. These
    # are the text files and links in `folder` that mention it.
    made_at: str
    mentions: list[str]
    # Whether `setup` read the repository's code, and did more with it than to install packages.
    may_have_built: bool = True

    @classmethod
    def read(cls, folder: Path) -> "Install":
        return cls(folder, **json.loads((folder / _RECORD).read_text()))

    @property
    def builds(self) -> list[str]:
        """What `setup` seems to have built from the repository's own code, as `npm ci` can.

        It is right only for `tree`, while dependencies are right for all with the same lockfiles.
        """
        return [path for path in self.added if _BUILD.search(path)]

    def is_stale_for(self, tree: str, *, in_doubt: bool = False) -> bool:
        """Return whether the install holds the repository's own code as another tree has it.

        `in_doubt` is the answer for an install that may hold a build of some unknown kind.
        """
        if in_doubt and self.may_have_built:
            return True
        return tree != self.tree and bool(self.builds or self.has_copy_of_code)

    async def lend(self, sandbox: Sandbox, run_folder: Path, *, with_tree: bool) -> Underlays:
        """Give a run the install's home, and `with_tree` its files in the repository too.

        They are the run's underlays if the sandbox can do that, and else are copied to its folder.
        """
        if await sandbox.has_overlays():
            tree = self.folder / "tree" if with_tree else None
            return Underlays(tree=tree, home=self.folder / "home")
        parts = ["home", "tree"] if with_tree else ["home"]
        await self.copy(parts, tree=run_folder / "tree", home=run_folder / "home")
        return Underlays()

    async def copy(self, parts: Sequence[str], *, tree: Path, home: Path) -> None:
        """Copy parts of the install, such as `home` or `tree/.venv`, into other such folders.

        A copy that mentions the place where it was made is changed to mention its new place.
        """
        new_places = {"tree": tree, "home": home}

        def destination(path: str) -> Path:
            top, _, rest = path.partition("/")
            return new_places[top] / rest

        for part in parts:
            target = destination(part)
            await asyncio.to_thread(remove_tree, target)
            if os.path.lexists(target):  # `cp` would write through any link in what is left.
                raise GoferError(_NOT_COPIED)
            target.parent.mkdir(parents=True, exist_ok=True)
            await _run_on_files(["cp", "-aT", "--reflink=auto", part, str(target)], self.folder)
        moves = {f"{self.made_at}/{name}": str(place) for name, place in new_places.items()}
        for path in self.mentions:
            if any(Path(path).is_relative_to(part) for part in parts):
                await asyncio.to_thread(_replace_paths, destination(path), moves)


async def find_install(files: RunFiles, steps: StepRunner, tree: str) -> Install | None:
    """Return the install for the lockfiles of `tree`, or None if it has not been made."""
    entry, _source = await install_entry(files, steps, tree)
    if not (entry / "done").exists():
        return None
    os.utime(entry)  # An install expires some days after its last use.
    return Install.read(entry / "done")


async def ensure_install(files: RunFiles, steps: StepRunner, tree: str) -> Install:
    """Return what `setup` installs for `tree`, running it first if need be. Raises SetupFailed."""
    settings = files.context.settings
    entry, source = await install_entry(files, steps, tree)
    entry.mkdir(parents=True, exist_ok=True)
    os.utime(entry)
    await asyncio.to_thread(remove_stale, entry.parent, settings.checkout_days)
    finished = entry / "done"
    async with locked(entry):
        if not finished.exists():
            has_registries = await steps.may_reach_registries(files.topic)
            async with open_run_folder(settings.home) as draft, steps.sandbox.test_slots:
                written = await files.write(steps.sandbox, source, draft, underlays=Underlays())
                code = await asyncio.to_thread(CodeWatch, draft / "tree")
                with files.context.waiting("for the project's install"):
                    await steps.set_up(written, has_registries=has_registries)
                moves_folders = steps.sandbox.moves_folders
                await _keep(files, written, code, finished, moves_folders=moves_folders)
    return Install.read(finished)


async def install_entry(files: RunFiles, steps: StepRunner, tree: str) -> tuple[Path, str]:
    """Return the folder that keeps the install for `tree`, and the tree to make it from.

    Conversations share an install if they have not changed its lockfiles. A shared install is made
    from the commit where the work started, which no agent has edited.
    """
    topic = files.topic
    setup = steps.commands.setup or ""
    lockfiles = await _lockfiles_in(files.git, tree, setup)
    lockfiles_at_start = await _lockfiles_in(files.git, topic.start, setup)
    is_shared = not topic.is_from_fork and lockfiles == lockfiles_at_start
    if not is_shared:
        folder = files.git.scratch
    elif isinstance(files.git.source, PastCopy):  # Its installs are deleted with it.
        folder = files.git.source.scratch
    else:
        folder = files.context.settings.home
    key = files.cache_key(
        steps.commands.setup,
        sorted(steps.commands.env.items()),
        lockfiles,
        # What was installed without a submodule or LFS content is of no use once they can be had.
        [part.path for part in (await files.plan(tree)).missing],
        steps.sandbox.toolchains.fingerprint,
        variables_for_checkout(files.git.source.original.path),
        str(files.place) if steps.sandbox.moves_folders else None,
    )
    return folder / "installs" / key, topic.start if is_shared else tree


async def _keep(
    files: RunFiles, written: WrittenTree, code: CodeWatch, finished: Path, *, moves_folders: bool
) -> None:
    """Move what `setup` has added, and a record of it, to the folder `finished`."""
    added = await files.added_files(written)
    may_have_built = await asyncio.to_thread(code.may_have_built, added)
    await files.remove_tracked_files(written)
    kept = written.folder / "kept"
    kept.mkdir()
    for part in ("tree", "home"):
        (written.folder / part).rename(kept / part)
    made_at = str(written.folder)
    tree = await files.git.tree_of(written.clone.top.id)
    mentions = [] if moves_folders else await _files_that_mention(made_at, kept)
    record = {
        "added": added,
        "tree": tree,
        "has_copy_of_code": await asyncio.to_thread(_has_copy_of_code, kept, written.place),
        "made_at": made_at,
        "mentions": mentions,
        "may_have_built": may_have_built,
    }
    (kept / _RECORD).write_text(json.dumps(record))
    kept.rename(finished)


async def _files_that_mention(path: str, folder: Path) -> list[str]:
    """Return the text files and the links below `folder` that hold `path`."""
    # grep exits with 1 if it finds nothing, and with 2 if it could not read some file.
    texts = await _run_on_files(["grep", "-rlIFZ", path, "tree", "home"], folder, ok=(0, 1, 2))
    # Only the folder's own name, which is random, is sure to hold no wildcard.
    pattern = f"*/{Path(path).name}/*"
    find = ["find", "tree", "home", "-lname", pattern, "-print0"]
    links = await _run_on_files(find, folder, ok=(0, 1))
    return [*texts.names, *links.names]


def _has_copy_of_code(folder: Path, place: Path) -> bool:
    """Return whether a Python package in an install was copied from the repository at `place`."""
    for record in folder.glob("*/*/lib/python*/site-packages/*.dist-info/direct_url.json"):
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            source = json.loads(read_regular(record, _LONGEST_RECORD) or b"")
            if source["url"].startswith(place.as_uri()) and not source["dir_info"].get("editable"):
                return True
    return False


def _replace_paths(file: Path, moves: dict[str, str]) -> None:
    """Replace each old path with its new one in a text file, or in the target of a link."""
    is_link = file.is_symlink()
    content = os.readlink(bytes(file)) if is_link else file.read_bytes()
    for old, new in moves.items():
        content = content.replace(os.fsencode(old), os.fsencode(new))
    mode = file.lstat().st_mode
    # The file may be read only, so it is made anew.
    with suppress(PermissionError):
        file.unlink()
        if is_link:
            os.symlink(content, file)
        else:
            file.write_bytes(content)
            file.chmod(mode)


async def _run_on_files(
    command: list[str], folder: Path, ok: Sequence[int] = (0,)
) -> ProcessOutput:
    """Run a system program in an install's folder, and raise GoferError if it fails."""
    environment = {"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C"}
    with suppress(TimeoutError):
        process = await run_process(command, cwd=folder, env=environment, timeout=_COPY_SECONDS)
        if process.code in ok:
            return process
    raise GoferError(_NOT_COPIED)


async def _lockfiles_in(git: PrivateGit, tree: str, setup: str) -> list[str]:
    """Return the `ls-tree` entries, with their ids, that decide what is installed.

    Those are the lockfiles, the submodules, and the files that the command `setup` names.
    """
    entries = await git.names("ls-tree", "-rz", tree)

    named_files = files_named_in(setup)

    def is_deciding(entry: str) -> bool:
        path = entry.partition("\t")[2]
        is_about_submodules = entry.startswith(SUBMODULE) or path == GITMODULES
        return is_about_submodules or path in named_files or decides_install(path)

    return await asyncio.to_thread(lambda: list(filter(is_deciding, entries)))
