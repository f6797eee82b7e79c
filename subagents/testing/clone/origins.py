"""Where the commits and the LFS content of a repository or of one of its submodules come from.

An address in `.gitmodules` is only ever compared with those of the caller's repositories, or
fetched without credentials from a host that mirrors may use. It is never opened as a path.
"""

import asyncio
import os
from dataclasses import dataclass, replace
from pathlib import Path

from subagents.base.concurrency import for_each
from subagents.base.errors import GitError
from subagents.base.files import resolve_inside
from subagents.checkouts.folder import open_git_folder
from subagents.core.context import BaseContext
from subagents.forges.hosts import with_known_forge
from subagents.git.command import literal_pathspecs
from subagents.git.gitmodules import DeclaredSubmodule, absolute_url
from subagents.git.layout import is_git_folder
from subagents.git.past_copy import PastCopy
from subagents.git.raw_diff import SUBMODULE
from subagents.git.remote import parse_remote
from subagents.git.repository import Repository
from subagents.mirrors.address import public_address
from subagents.mirrors.catalog import remove_unused_downloads
from subagents.mirrors.fetched_checkout import fetched_checkout
from subagents.mirrors.mirror import Mirror, RemoteCopy
from subagents.mirrors.public_copy import open_public_copy
from subagents.mirrors.state import read_state
from subagents.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Origin:
    """The places that may have a repository's objects, and its names in the workspace."""

    # The remote's address, or the repository's folder if it has no remote. It may hold a password.
    url: str
    # The person's own clone of it, if they have one.
    clone: Repository | None
    # The caller's repositories that have this address.
    in_scope: tuple[Repository, ...]
    # What its files' paths start with, in each of the places where a rule may name them.
    prefixes: tuple[str, ...]

    @property
    def local_repositories(self) -> list[Repository]:
        """The repositories on this machine that may be read for it."""
        repositories = [self.clone] if self.clone else []
        return [*repositories, *self.in_scope]


class Origins:
    """Finds origins for one caller, and fetches from them within the time limit for mirrors."""

    def __init__(self, context: BaseContext) -> None:
        self._context = context
        self._settings = context.settings
        self._addresses_in_scope: list[tuple[Repository, set[str]]] | None = None
        self._deadline = asyncio.get_running_loop().time() + context.settings.mirror_timeout

    async def of_repository(self, repository: Repository) -> Origin:
        """Return the origin of one of the caller's repositories."""
        if isinstance(repository, PastCopy):  # It has no submodules or LFS content of its own.
            repository = repository.source
        original = repository.original
        return Origin(
            url=await _url_of(original),
            clone=None if original.layout.bare else original,
            in_scope=(original,),
            prefixes=(original.prefix_in(self._settings.workspace),),
        )

    async def of_submodule(self, parent: Origin, path: str, declared: DeclaredSubmodule) -> Origin:
        """Return the origin of the submodule that `parent` has at `path`."""
        url = absolute_url(declared.url, parent.url)
        in_scope = await self._repositories_at(url)
        prefixes = [f"{prefix}{path}/" for prefix in parent.prefixes]
        prefixes += [repository.prefix_in(self._settings.workspace) for repository in in_scope]
        clone = None
        if parent.clone:
            clone = await _clone_of_submodule(parent.clone, path, declared.name)
        if clone:
            # A branch could otherwise move the submodule away from the rules about its files.
            prefixes += [f"{prefix}{declared.name}/" for prefix in parent.prefixes]
            prefixes += await self._prefixes_of_working_tree(clone)
        return Origin(url=url, clone=clone, in_scope=in_scope, prefixes=tuple(set(prefixes)))

    async def repository_with(self, origin: Origin, commit: str) -> Repository:
        """Return a repository that has all of a commit's files, fetching it if need be.

        Raise GoferError with the reason if there is none.
        """
        for repository in origin.local_repositories:
            if await _has_files_of(repository, commit):
                return repository
        copy = await self.remote_copy(origin)
        was_fetched = read_state(copy.layout.git_dir).fetched_at
        if was_fetched and await _has_files_of(copy, commit):
            return copy
        await self.before_download()
        try:
            await copy.update()
            if not await _has_files_of(copy, commit):
                # The commit may be on no branch, as after a pull request was squashed.
                await copy.transfer().fetch_refs({commit: f"refs/gofer/submodules/{commit}"})
        except GitError as error:
            raise GitError(f"cannot fetch it from {copy.address.source}: {error}") from None
        if not await _has_files_of(copy, commit):
            raise GitError(f"{copy.address.source} has no commit {commit[:7]}")
        return copy

    async def remote_copy(self, origin: Origin) -> RemoteCopy:
        """Return the copy that downloads go into. Raise GoferError if Gofer may make none.

        Only the copy of one of the caller's repositories is fetched with Gofer's credentials.
        """
        for repository in origin.in_scope:
            if isinstance(repository, Mirror):
                return repository
            copy = await fetched_checkout(repository, self._settings, on_any_forge=True)
            if copy:
                return copy
        return open_public_copy(public_address(origin.url, self._settings), self._settings)

    async def before_download(self) -> None:
        """Clear expired downloads away, and raise GitError if the earlier ones took too long."""
        if asyncio.get_running_loop().time() > self._deadline:
            raise GitError(
                f"the run's downloads took over {self._settings.mirror_timeout:g} s; "
                "run it again, or raise GOFER_MIRROR_TIMEOUT"
            )
        await asyncio.to_thread(remove_unused_downloads, self._settings)

    async def _repositories_at(self, url: str) -> tuple[Repository, ...]:
        """Return the caller's repositories that lie at `url`, or have it as their remote."""

        async def with_addresses(repository: Repository) -> tuple[Repository, set[str]]:
            original = repository.original
            urls = (await _url_of(original), str(original.path))
            return original, {_comparable(one, self._settings) for one in urls}

        if self._addresses_in_scope is None:
            self._addresses_in_scope = await for_each(
                self._context.scope.repositories, with_addresses, self._settings.git_concurrency
            )
        wanted = _comparable(url, self._settings)
        return tuple(
            repository for repository, addresses in self._addresses_in_scope if wanted in addresses
        )

    async def _prefixes_of_working_tree(self, clone: Repository) -> list[str]:
        """Return the prefix of the folder where the person has a submodule's files, if they do."""
        configured = await clone.git("config", "--get", "core.worktree", ok=(0, 1))
        workspace = self._settings.workspace
        folder = resolve_inside(workspace, clone.layout.git_dir / configured.text)
        if configured.text and folder:
            return [f"{folder.relative_to(workspace)}/"]
        return []


async def _url_of(repository: Repository) -> str:
    """Return the address from which git resolves the relative URLs of a repository's submodules."""
    if isinstance(repository, Mirror):
        return repository.address.url
    _name, url = await repository.remote_url()
    return absolute_url(url, str(repository.path)) or str(repository.path)


def _comparable(url: str, settings: Settings) -> str:
    """Return a text that the different ways of writing one repository's address share."""
    remote = with_known_forge(parse_remote(url), settings)
    if remote:
        return remote.web.partition("://")[2].casefold()
    folder = os.path.normpath(url.removeprefix("file://"))
    return folder.removesuffix("/.git").removesuffix(".git")


async def _clone_of_submodule(parent: Repository, path: str, name: str) -> Repository | None:
    """Return the git folder that the person's `parent` has for a submodule, if it has one."""
    git_dirs: list[Path | None] = []
    for folder in (parent.layout.git_dir, parent.layout.common_dir):
        git_dirs.append(resolve_inside(folder.resolve() / "modules", name))
    # A submodule that was cloned before it was added keeps its own `.git` folder. The person's
    # index has to agree, or a branch could claim any repository that lies inside the checkout.
    embedded = parent.path.resolve() / path / ".git"
    if resolve_inside(parent.path.resolve(), embedded) == embedded and embedded.is_dir():
        staged = await parent.git("ls-files", "--stage", "-z", "--", *literal_pathspecs([path]))
        if any(
            entry.startswith(SUBMODULE) and entry.endswith(f"\t{path}") for entry in staged.names
        ):
            git_dirs.append(embedded)
    for git_dir in git_dirs:
        if git_dir and is_git_folder(git_dir):
            folder = git_dir.parent if git_dir == embedded else git_dir
            return replace(open_git_folder(git_dir, parent.timeout), name=path, path=folder)
    return None


async def _has_files_of(repository: Repository, commit: str) -> bool:
    """Return whether the repository has a commit with all its files, as a partial clone may not."""
    command = ("rev-list", "--objects", "--quiet", "--no-walk", f"{commit}^{{commit}}", "--")
    try:
        await repository.git(*command)
    except GitError:
        return False
    return True
