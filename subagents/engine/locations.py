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
    """Return the locations that deny and ask rules go by. Blocks."""
    workspace = settings.workspace
    places = {one.folder_in(workspace): _places_of(one) for one in repositories}
    around = checkout_around(workspace)
    if around and around != workspace:
        inner = workspace.relative_to(around)
        main = _main_checkout(around)
        if main != around:
            places["."] = (str(workspace), str(main / inner))
    return Locations(
        workspace=str(workspace),
        base=str(_base(settings)),
        is_in_repository=around is not None and around != _user_folder(),
        repositories=places,
    )


def _base(settings: Settings) -> Path:
    """Return the workspace that the settings name, or else the user's own folder."""
    named = settings.named_workspace
    holds_repositories = named and checkout_around(named) in (None, _user_folder())
    base = named if named and holds_repositories else _user_folder()
    return base if settings.workspace.is_relative_to(base) else Path("/")


def _user_folder() -> Path:
    return Path(os.path.realpath(os.path.expanduser("~")))


def _places_of(repository: Repository) -> tuple[str, ...]:
    if isinstance(repository, Checkout):
        places = [str(repository.path), str(_main_checkout(repository.path))]
    else:
        places = [f"/{name}" for name in repository.known_as]
    return tuple(dict.fromkeys(places))


def _main_checkout(folder: Path) -> Path:
    """Return the folder that a linked worktree or a bare clone is called after."""
    layout = layout_of(folder)
    if not layout.bare and layout.common_dir == layout.git_dir:
        return folder
    shared = Path(os.path.realpath(layout.common_dir))
    if shared.name in (".git", ".bare"):
        return shared.parent
    return shared.parent / shared.name.removesuffix(".git")
