"""Parsing of the web addresses of pull requests and workflow runs."""

import re
from dataclasses import dataclass

from subagents.git.remote import Remote, parse_remote

_REST = r"(?:[/?#]\S*)?"
_PULL = re.compile(
    rf"(https?://\S+?)/(?:pulls?|-/merge_requests)/(\d{{1,9}}){_REST}", re.IGNORECASE | re.ASCII
)
_NUMBER = re.compile(r"(?:pr ?)?#(\d{1,9})", re.IGNORECASE | re.ASCII)
_RUN = re.compile(
    r"(https?://\S+?)/actions/runs/(\d{1,20})(?:/attempts/(\d{1,9}))?(?:/job/(\d{1,20}))?" + _REST,
    re.IGNORECASE | re.ASCII,
)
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
    run: int
    attempt: int | None = None
    job: int | None = None


def pull_page(text: str | None) -> PullPage | None:
    """Parse a pull request's address, or `#142`. Return None for any other text."""
    text = _unwrap(text)
    number = _NUMBER.fullmatch(text)
    if number:
        return PullPage(int(number[1]), remote=None)
    match = _PULL.fullmatch(text)
    if match is None:
        return None
    remote = _parse_repository_url(match[1])
    return PullPage(int(match[2]), remote) if remote else None


def run_page(text: str | None) -> RunPage | None:
    """Parse the address of a workflow's run. Return None for any other text."""
    match = _RUN.fullmatch(_unwrap(text))
    if match is None:
        return None
    repository_url, run, attempt, job = match.groups()
    remote = _parse_repository_url(repository_url)
    if remote is None:
        return None
    return RunPage(
        remote, int(run), attempt=int(attempt) if attempt else None, job=int(job) if job else None
    )


def _unwrap(text: str | None) -> str:
    """Strip the brackets and quotes around an address. Return "" if it is too long to be one."""
    if not text or len(text) > _MAX_URL_LENGTH:
        return ""
    return text.strip().strip("<>\"'`")


def _parse_repository_url(url: str) -> Remote | None:
    return parse_remote(url.replace("://www.", "://"))
