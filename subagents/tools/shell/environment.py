"""Giving a shell command what a repository's tests have: the install, variables and services."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from subagents.checkouts.own_checkout import OwnCheckout
from subagents.checkouts.repo_settings import settings_of
from subagents.checkouts.topic import TopicWork
from subagents.git.repository import Repository
from subagents.inputs.logs.command_output import failure_first
from subagents.permissions import Action
from subagents.sandbox.command import Mount, MountKind
from subagents.sandbox.version_managers import variables_for_checkout
from subagents.testing.installs import Install, ensure_install, find_install, install_entry
from subagents.testing.run_files import RunFiles
from subagents.testing.steps import SetupFailed, StepRunner
from subagents.tools.view import WorkspaceView

# An install keeps its programs in these folders of the repository.
_PROGRAM_FOLDERS = (".venv/bin", "venv/bin", "node_modules/.bin", "vendor/bin")
_LONGEST_SETUP_OUTPUT = 1000
_STALE_INSTALL = (
    "[The installed packages are those from before a lockfile or manifest changed. "
    "install_packages or run_tests brings them up to date]"
)


@dataclass
class ShellEnvironment:
    """What one shell command gets besides the workspace."""

    home: Mount
    mounts: list[Mount] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    services: Sequence[str] = ()
    # Whether the home is that of an install.
    has_install: bool = False
    # These explain to the agent why packages may be missing, if the command fails.
    notes: list[str] = field(default_factory=list)


def is_named_in(command: str, folder: str) -> bool:
    """Return whether a command mentions a repository's folder."""
    return bool(re.search(rf"(?<![\w-]){re.escape(folder)}(?![\w-])", command))


def repository_of(view: WorkspaceView, command: str) -> Repository | None:
    """Return the repository whose environment a command gets, or None.

    That is the one that the command names first, or else the only one that it can be about.
    """
    by_folder = {each.folder_in(view.root): each for each in view.context.scope.repositories}
    named = [folder for folder in by_folder if folder != "." and is_named_in(command, folder)]
    if named:
        # Of `api` and `api/plugins`, which start at the same place, the longer is meant.
        return by_folder[min(named, key=lambda folder: (command.index(folder), -len(folder)))]
    if len(by_folder) == 1:
        return next(iter(by_folder.values()))
    return by_folder.get(".")


def repository_to_equip(
    view: WorkspaceView, command: str, own_checkouts: Collection[str]
) -> Repository | None:
    """Return the repository of a command, unless it only reads or its mirror is not checked out."""
    from subagents.permissions.script import parse_script

    repository = repository_of(view, command)
    if repository is None or parse_script(command).is_for_reading:
        return None
    folder = repository.folder_in(view.root)
    is_absent = folder in view.mirrors and folder not in own_checkouts
    return None if is_absent else repository


async def environment_for(
    view: WorkspaceView, repository: Repository | None, scratch: Path
) -> ShellEnvironment:
    """Return the environment for a command about `repository`, with its files in `scratch`."""
    context = view.context
    sandbox = context.engine.sandbox
    environment = ShellEnvironment(sandbox.home_in(scratch / "home"))
    if repository is None:
        return environment
    commands = settings_of(context.settings, repository)
    own_checkout = view.workbench.own.get(repository.folder_in(view.root))
    files = own_checkout.path if own_checkout else repository.path
    place = view.root / repository.folder_in(view.root) if sandbox.moves_folders else files
    search_path = commands.env.get("PATH", sandbox.toolchains.variables.get("PATH", os.defpath))
    folders = [str(place / folder) for folder in _PROGRAM_FOLDERS]
    environment.variables = variables_for_checkout(repository.original.path, files) | commands.env
    environment.variables["PATH"] = os.pathsep.join([*folders, search_path])
    environment.services = commands.services
    if own_checkout and commands.test:
        run_files = RunFiles(context, own_checkout.git, own_checkout.topic)
        await run_files.fill_submodules(own_checkout.topic.parents[0], own_checkout.path)
    # An install is never copied into a person's checkout, which is all that Landlock could do.
    if commands.setup and (own_checkout or sandbox.moves_folders):
        work = await view.workbench.work_in(repository)
        install = await _choose_install(view, work, environment.notes)
        if install:
            await _Lending(view, work, install, files, scratch).add_to(environment)
            environment.has_install = True
    return environment


async def update_install(view: WorkspaceView, repository: Repository) -> list[str]:
    """Run `setup` for the lockfiles as they are now, which someone has approved. Return notes."""
    notes: list[str] = []
    if settings_of(view.context.settings, repository).setup:
        work = await view.workbench.work_in(repository)
        await _make_install(view, work, await work.tree_to_test(), notes)
    return notes


async def _choose_install(view: WorkspaceView, work: TopicWork, notes: list[str]) -> Install | None:
    """Return the install for the work's lockfiles, or else that for the commit where it started.

    A missing install is made if that needs nobody's consent. Consent to the command covers the
    install of the starting commit, but not one that runs an agent's edits or a fork's code.
    """
    context = view.context
    files = RunFiles(context, work.git, work.topic)
    steps = _steps_for(view, work)
    tree = await work.tree_to_test()
    install = await find_install(files, steps, tree)
    if install:
        return install
    ruling = context.permissions.decide(Action("run_tests")).answer
    if ruling == "deny" or work.topic.is_from_fork:
        install = await find_install(files, steps, work.topic.start)
    else:
        if ruling == "allow":
            install = await _make_install(view, work, tree, notes)
        install = install or await _make_install(view, work, work.topic.start, notes)
    if install is None:
        notes.append("[The repository's packages are not installed. run_tests installs them]")
    elif install != await find_install(files, steps, tree):
        notes.append(_STALE_INSTALL)
    return install


async def _make_install(
    view: WorkspaceView, work: TopicWork, tree: str, notes: list[str]
) -> Install | None:
    """Return the install for `tree`. If `setup` fails or has failed in this run, add a note."""
    files = RunFiles(view.context, work.git, work.topic)
    steps = _steps_for(view, work)
    failures = view.workbench.failed_setups
    entry, _source = await install_entry(files, steps, tree)
    if entry not in failures:
        try:
            return await ensure_install(files, steps, tree)
        except SetupFailed as failure:
            output = failure_first(
                failure.result.output, view.context.redact, _LONGEST_SETUP_OUTPUT
            )
            failures[entry] = f"[Nothing was installed, since {failure}]\n{output}"
    if failures[entry] not in notes:
        notes.append(failures[entry])
    return None


def _steps_for(view: WorkspaceView, work: TopicWork) -> StepRunner:
    async def may_connect() -> bool:
        return True  # A fork's install is made here only after an admin has agreed.

    context = view.context
    commands = settings_of(context.settings, work.source)
    return StepRunner(context, context.engine.sandbox, commands, may_connect)


@dataclass(frozen=True)
class _Lending:
    """The showing of an install to one command. The install itself never changes."""

    view: WorkspaceView
    work: TopicWork
    install: Install
    # This is the real folder with the repository's files.
    files: Path
    scratch: Path

    async def add_to(self, environment: ShellEnvironment) -> None:
        """Give the environment the install's home, and its folders within the repository."""
        sandbox = self.view.context.engine.sandbox
        added = [path for path in self.install.added if self._may_place(path.rstrip("/"))]
        # A build must last from one command to the next, and a file has no mount point that could
        # stay empty. So those two are copied, but never into a person's checkout.
        copied = [path for path in added if path in self.install.builds or not path.endswith("/")]
        folders = [path.rstrip("/") for path in added if path not in copied]
        self._ignore_in_git(added, environment)
        copies = self.work.git.scratch / "lent-install"
        if isinstance(self.work, OwnCheckout):
            parts = [f"tree/{path}" for path in copied if not os.path.lexists(self.files / path)]
            await self.install.copy(parts, tree=self.files, home=copies / "home")
        if await sandbox.has_overlays():
            environment.home = sandbox.home_in(
                self.scratch / "home", underlay=self.install.folder / "home"
            )
            sources = {folder: self.scratch / f"changes-{n}" for n, folder in enumerate(folders)}
            environment.mounts += self._mounts(sources, underlay=self.install.folder / "tree")
            return
        tree = copies / "tree" if sandbox.moves_folders else self.files
        await self._copy_once(folders, copies, tree)
        environment.home = sandbox.home_in(copies / "home")
        if sandbox.moves_folders:
            environment.mounts += self._mounts({folder: tree / folder for folder in folders})

    def _may_place(self, path: str) -> bool:
        """Return whether a part of the install can go at `path` in the repository.

        No link may lead it elsewhere, and it must not get round a rule.
        """
        prefix = self.work.source.prefix_in(self.view.root)
        is_guarded = self.view.context.permissions.guard("write_file")(prefix + path)
        target = self.files.resolve() / path
        return not is_guarded and target.parent.is_dir() and target.resolve() == target

    def _mounts(self, sources: Mapping[str, Path], underlay: Path | None = None) -> list[Mount]:
        """Return a writable mount for each folder of the repository, and make its mount point."""
        place = self.view.root / self.work.source.folder_in(self.view.root)
        mounts = []
        for folder, source in sources.items():
            mount_point = self.files / folder
            if not mount_point.exists():
                mount_point.mkdir()
                self.view.workbench.mount_points.append(mount_point)
            if mount_point.is_dir():
                source.mkdir(exist_ok=True)
                below = underlay / folder if underlay else None
                mounts.append(Mount(MountKind.WRITABLE, place / folder, source, below))
        return mounts

    async def _copy_once(self, folders: list[str], copies: Path, tree: Path) -> None:
        """Copy the install's home to `copies` and its folders to `tree`, unless they are there."""
        copies.mkdir(exist_ok=True)
        origin = copies / "origin"
        is_current = origin.exists() and origin.read_text() == str(self.install.folder)
        if is_current and all((tree / folder).exists() for folder in folders):
            return
        origin.unlink(missing_ok=True)
        parts = ["home", *(f"tree/{folder}" for folder in folders)]
        await self.install.copy(parts, tree=tree, home=copies / "home")
        origin.write_text(str(self.install.folder))

    def _ignore_in_git(self, paths: list[str], environment: ShellEnvironment) -> None:
        """Keep the install out of commits, both Gofer's and those made in the shell."""
        # A backslash makes any character stand for itself.
        patterns = ("/" + re.sub(r"[^\w/.-]", r"\\\g<0>", path) for path in paths)
        content = os.fsencode("".join(f"{pattern}\n" for pattern in patterns))
        if isinstance(self.work, OwnCheckout):
            self.work.git.storage.ignore(content)
        file = self.scratch / "ignored"
        file.write_bytes(content)
        place = Path("/sandbox/ignored") if self.view.context.engine.sandbox.moves_folders else file
        environment.mounts.append(Mount(MountKind.READ_ONLY, place, file))
        environment.variables |= {
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": "core.excludesFile",
            "GIT_CONFIG_VALUE_0": str(place),
        }
