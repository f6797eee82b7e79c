"""Which `[repos.NAME]` table is about a repository."""

import re

from subagents.git.repository import Repository
from subagents.mirrors.mirror import Mirror
from subagents.settings.schema import RepoSettings, Settings


def settings_of(settings: Settings, repository: Repository) -> RepoSettings:
    return settings.repos.get(table_of(settings, repository) or "", RepoSettings())


def table_of(settings: Settings, repository: Repository) -> str | None:
    """The name of its table, if it has one."""
    tables = {it.casefold().rpartition("://")[2].removesuffix(".git"): it for it in settings.repos}
    names = map(str.casefold, _table_names(repository))
    return next((tables[name] for name in names if name in tables), None)


def table_heading(repository: Repository) -> str:
    """What to write in `gofer.toml` above its settings."""
    key = _table_names(repository)[-1]
    return f"[repos.{key}]" if re.fullmatch(r"[\w-]+", key, re.ASCII) else f'[repos."{key}"]'


def _table_names(repository: Repository) -> list[str]:
    """Any server's admin can call a mirror anything, so a name that one chose does not count."""
    if not isinstance(repository, Mirror):
        return [repository.name]
    is_trusted = repository.guild_id is None or repository.name in repository.address.names
    return [repository.address.identity, *[repository.name] * is_trusted]
