"""Telling the permissions where the workspace and its repositories are."""

import os
from collections.abc import Iterable
from pathlib import Path

from subagents.git.checkout import Checkout
from subagents.git.layout import checkout_around, layout_of
from subagents.git.repository import Repository
from subagents.permissions.locations import Locations
from subagents.settings import Settings


def locations_of(settings: Settings, repositories: Iterable[Repository]) -> Locations:
    """Return the locations that deny and ask rules go by. This blocks, so call it in a thread."""
    workspace = settings.workspace
    paths_by_folder = {
        repository.folder_in(workspace): _paths_of(repository) for repository in repositories
    }
    outer_checkout = checkout_around(workspace)
    if outer_checkout and outer_checkout != workspace:
        # A workspace inside a linked worktree is also known by its path in the main checkout.
        main_checkout = _main_checkout(outer_checkout)
        if main_checkout != outer_checkout:
            in_main_checkout = main_checkout / workspace.relative_to(outer_checkout)
            paths_by_folder["."] = (str(workspace), str(in_main_checkout))
    return Locations(
        workspace=str(workspace),
        base=str(_base_folder(settings)),
        is_in_repository=outer_checkout is not None and outer_checkout != _user_folder(),
        repositories=paths_by_folder,
    )


def _base_folder(settings: Settings) -> Path:
    """Return the workspace that the settings name, or else the user's own folder.

    A named workspace that is part of a repository does not count, unless that repository is the
    user's folder. If the run's workspace lies outside the chosen folder, return `/`.
    """
    base = _user_folder()
    named = settings.named_workspace
    if named and checkout_around(named) in (None, _user_folder()):
        base = named
    return base if settings.workspace.is_relative_to(base) else Path("/")


def _user_folder() -> Path:
    return Path(os.path.realpath(os.path.expanduser("~")))


def _paths_of(repository: Repository) -> tuple[str, ...]:
    """Return the absolute paths by which a rule can name a repository."""
    if isinstance(repository, Checkout):
        paths = [str(repository.path), str(_main_checkout(repository.path))]
    else:
        paths = [f"/{name}" for name in repository.known_as]
    return tuple(dict.fromkeys(paths))


def _main_checkout(folder: Path) -> Path:
    """Return the folder that a linked worktree or a bare clone is called after.

    That is a worktree's main checkout, and `api` for `api.git`. Any other checkout gives `folder`.
    """
    layout = layout_of(folder)
    is_ordinary_checkout = not layout.bare and layout.common_dir == layout.git_dir
    if is_ordinary_checkout:
        return folder
    common_dir = Path(os.path.realpath(layout.common_dir))
    if common_dir.name in (".git", ".bare"):
        return common_dir.parent
    return common_dir.parent / common_dir.name.removesuffix(".git")
