"""Which forge a remote is on, as far as the settings tell, and which token is that forge's."""

import re
from dataclasses import replace
from importlib import import_module
from urllib.parse import quote

from subagents.forges.kind import ForgeHost, ForgeKind, named_forges
from subagents.git.remote import Remote
from subagents.git.repository import Repository
from subagents.settings.schema import FORGE_WORDS, Settings

# GitHub comes last, since it takes every port of its host.
KINDS: tuple[ForgeKind, ...] = tuple(
    import_module(f"subagents.forges.{word}").KIND for word in reversed(FORGE_WORDS)
)


def has_forge(settings: Settings) -> bool:
    """Tell whether the operator has set up any forge."""
    return any(kind.is_set_up(settings) for kind in KINDS)


def forge_host_of(remote: Remote | None, settings: Settings) -> ForgeHost | None:
    """Return the forge whose API serves `remote`, or None if the settings know of none."""
    if remote is None:
        return None
    return next(filter(None, (kind.host_of(remote, settings) for kind in KINDS)), None)


def kind_of(remote: Remote | None, settings: Settings) -> ForgeKind | None:
    """Return the kind of forge that `remote` is on, going by the settings or else by its host."""
    if remote is None:
        return None
    site = forge_host_of(remote, settings)
    return site.kind if site else _kind_by_host_name(remote, settings)


def _kind_by_host_name(remote: Remote, settings: Settings) -> ForgeKind | None:
    """Return the kind that GOFER_FORGES gives the remote's host, or that its name suggests."""
    named = [word for server, word in named_forges(settings) if server.hostname == remote.host]
    for word in (*named, *re.split(r"[.-]", remote.host)):
        for kind in KINDS:
            if word in kind.host_words:
                return kind
    return None


def with_known_forge(remote: Remote | None, settings: Settings) -> Remote | None:
    """Return `remote` with the pages and the web address that its forge gives it.

    The remote's own address may not tell which kind of forge it is on, or where its web page is.
    """
    if remote is None:
        return None
    site = forge_host_of(remote, settings)
    if site is None:
        kind = _kind_by_host_name(remote, settings)
        return replace(remote, pages=kind.pages if kind else None)
    path = site.kind.path_of(remote, site)
    web = f"{site.root}/{quote(path, errors='replace')}"
    return replace(remote, path=path, web=web, pages=site.kind.pages, is_web=True)


def is_same_repository(remote: Remote | None, other: Remote, settings: Settings) -> bool:
    """Tell whether two remotes are the same repository, however their addresses are written."""
    first = with_known_forge(remote, settings)
    second = with_known_forge(other, settings)
    if first is None or second is None:
        return False
    return first.host == second.host and first.path.lower() == second.path.lower()


def pull_ref(remote: Remote | None, number: int, settings: Settings) -> str:
    """Return the ref under which the remote keeps a pull request's last commit."""
    kind = kind_of(remote, settings) or ForgeKind
    return kind.pull_ref.format(number)


async def pull_reference(repository: Repository, number: int, settings: Settings) -> str:
    """Return what the repository's forge calls a pull request, such as `#3` or `!3`."""
    return f"{await pull_sign_of(repository, settings)}{number}"


async def pull_sign_of(repository: Repository, settings: Settings) -> str:
    kind = kind_of(await repository.remote(), settings) or ForgeKind
    return kind.pull_sign
