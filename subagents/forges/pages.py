"""Parsing of the web addresses of pull requests and workflow runs."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from subagents.forges.hosts import KINDS
from subagents.forges.kind import ForgeKind
from subagents.git.remote import Remote, parse_remote

_REPOSITORY = r"(?P<repository>https?://\S+?)"
_REST = r"(?:[/?#]\S*)?"
_FLAGS = re.IGNORECASE | re.ASCII
_PULLS = {
    kind: re.compile(rf"{_REPOSITORY}/{kind.pages.pull}/(?P<number>\d{{1,9}}){_REST}", _FLAGS)
    for kind in KINDS
}
_RUNS = [re.compile(f"{_REPOSITORY}/{kind.run_page}{_REST}", _FLAGS) for kind in KINDS]
_SIGNS = "".join({kind.pull_sign for kind in KINDS})
_NUMBER = re.compile(rf"(?:[pm]r ?)?[{_SIGNS}](\d{{1,9}})", _FLAGS)
_MAX_URL_LENGTH = 1000


@dataclass(frozen=True)
class PullPage:
    """A pull request that someone named by its address or its number."""

    number: int
    # None for a bare `#142`.
    remote: Remote | None


@dataclass(frozen=True)
class RunPage:
    """A workflow's run, or one attempt or job of it, that someone named by its address."""

    remote: Remote
    # None for the page of a job that does not name its run.
    run: int | None = None
    attempt: int | None = None
    job: int | None = None


def pull_page(text: str | None) -> PullPage | None:
    """Parse a pull request's address, `#142` or `!142`. Return None for any other text."""
    text = _unwrap(text)
    number = _NUMBER.fullmatch(text)
    if number:
        return PullPage(int(number[1]), remote=None)
    match = _first_match(_PULLS.values(), text)
    if match is None:
        return None
    remote = _parse_repository_url(match["repository"])
    return PullPage(int(match["number"]), remote) if remote else None


def kind_at(url: str | None) -> ForgeKind | type[ForgeKind]:
    """Return the kind of forge whose pull requests have such addresses, or else the defaults."""
    return next((kind for kind, page in _PULLS.items() if page.fullmatch(url or "")), ForgeKind)


def reference_at(url: str | None, number: int) -> str:
    """Return what the forge calls the issue or pull request at `url`, such as `#3` or `!3`."""
    return f"{kind_at(url).pull_sign}{number}"


def run_page(text: str | None) -> RunPage | None:
    """Parse the address of a workflow's run. Return None for any other text."""
    match = _first_match(_RUNS, _unwrap(text))
    if match is None:
        return None
    parts = match.groupdict()
    remote = _parse_repository_url(parts.pop("repository"))
    numbers = {name: int(number) for name, number in parts.items() if number}
    return RunPage(remote, **numbers) if remote else None


def _first_match(patterns: Iterable[re.Pattern[str]], text: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.fullmatch(text) for pattern in patterns)), None)


def _unwrap(text: str | None) -> str:
    """Strip the brackets and quotes around an address. Return "" if it is too long to be one."""
    if not text or len(text) > _MAX_URL_LENGTH:
        return ""
    return text.strip().strip("<>\"'`")


def _parse_repository_url(url: str) -> Remote | None:
    return parse_remote(url.replace("://www.", "://"))
