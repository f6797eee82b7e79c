"""The lookup of the `[repos.NAME]` table in `gofer.toml` that is about a repository."""

import re

from subagents.git.repository import Repository
from subagents.mirrors.mirror import Mirror
from subagents.settings.schema import RepoSettings, Settings


def settings_of(settings: Settings, repository: Repository) -> RepoSettings:
    """Return the settings in the repository's table, or the defaults if it has none."""
    return settings.repos.get(find_repo_table(settings, repository) or "", RepoSettings())


def find_repo_table(settings: Settings, repository: Repository) -> str | None:
    """Return the name of the repository's table as the operator wrote it, or None."""
    tables = {}
    for table in settings.repos:
        without_scheme = table.casefold().rpartition("://")[2]
        tables[without_scheme.removesuffix(".git")] = table
    for name in _table_names(repository):
        if name.casefold() in tables:
            return tables[name.casefold()]
    return None


def table_name(settings: Settings, repository: Repository) -> str:
    """Return the name of the repository's table, or the name to give one if it has none."""
    return find_repo_table(settings, repository) or _table_names(repository)[-1]


def table_heading(repository: Repository) -> str:
    """Return the heading to write in `gofer.toml` above the repository's settings."""
    key = _table_names(repository)[-1]
    return f"[repos.{key}]" if re.fullmatch(r"[\w-]+", key, re.ASCII) else f'[repos."{key}"]'


def _table_names(repository: Repository) -> list[str]:
    """Return the names under which the repository may have a table, in order of priority.

    Any server's admin can call a mirror anything, so a name that an admin chose does not count.
    """
    if not isinstance(repository, Mirror):
        return [repository.name]
    names = [repository.address.identity]
    is_name_trusted = repository.guild_id is None or repository.name in repository.address.names
    if is_name_trusted:
        names.append(repository.name)
    return names
