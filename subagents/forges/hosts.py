"""Which forge a remote is on, as far as the settings tell."""

from dataclasses import replace
from urllib.parse import quote, urlsplit

from subagents.git.remote import Remote
from subagents.settings.schema import Settings


def is_on_github(remote: Remote, settings: Settings) -> bool:
    """Whether the GitHub API in the settings is the one that knows this repository."""
    return remote.host == urlsplit(settings.github_origin).hostname


def recognised(remote: Remote | None, settings: Settings) -> Remote | None:
    """With the forge that the settings name for a host whose own name does not tell."""
    if remote is None:
        return None
    if is_on_github(remote, settings):
        web = f"{settings.github_origin}/{quote(remote.path, errors='replace')}"
        return replace(remote, web=web, forge="github")
    named = dict(entry.lower().replace(" ", "").split("=") for entry in settings.forges)
    return replace(remote, forge=named.get(remote.host, remote.forge))
