"""The host and path that a remote's URL names, without any credential in it."""

import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlsplit

# This matches an ssh address written as `user@host:path`.
SCP_STYLE = re.compile(r"(?:([^/]*)@)?([\w.-]+):(?!//)(.+)")


@dataclass(frozen=True, kw_only=True)
class PageNames:
    """What a kind of forge puts between a repository's address and a commit, number or file."""

    commit: str
    pull: str
    file: str
    # The query that shows a file as its lines, and not rendered.
    as_source: str


@dataclass(frozen=True)
class Remote:
    """A repository on a host, with the addresses of its pages if the forge is known."""

    host: str
    path: str
    # The address of the repository's page, if the host serves one.
    web: str
    # False where `web` is a guess from an ssh address.
    is_web: bool = field(default=True, compare=False)
    # `forges.hosts.with_known_forge` fills this in.
    pages: PageNames | None = None

    def commit_url(self, sha: str) -> str | None:
        """Return the address of a commit's page, or None if the forge is unknown."""
        return f"{self.web}/{self.pages.commit}/{sha}" if self.pages else None

    def pull_url(self, number: int) -> str | None:
        """Return the address of a pull request's page, or None if the forge is unknown."""
        return f"{self.web}/{self.pages.pull}/{number}" if self.pages else None

    def line_url(self, sha: str, path: str, line: int) -> str | None:
        """Return the address of a file's line at a commit, or None if the forge is unknown."""
        if not self.pages:
            return None
        # Forges render these files, and a rendered page has no lines to go to.
        is_rendered = path.lower().endswith((".md", ".rst", ".ipynb", ".csv"))
        query = f"?{self.pages.as_source}" if is_rendered else ""
        return f"{self.web}/{self.pages.file}/{sha}/{quote(path)}{query}#L{line}"


def parse_remote(url: str) -> Remote | None:
    """Return the remote that a URL names, or None for a local path or anything with no host."""
    scp = SCP_STYLE.fullmatch(url)
    if scp:
        _user, scp_host, scp_path = scp.groups()
        url = f"ssh://{scp_host}/{scp_path}"
    try:
        parts = urlsplit(url)
        host = parts.hostname or ""
        port = parts.port
    except ValueError:
        return None
    path = unquote(parts.path).strip("/").removesuffix(".git")
    # An `@` in the path is the tail of a password that had a slash in it.
    if not re.fullmatch(r"[a-z0-9.-]+", host) or not path or "@" in path:
        return None
    is_web = parts.scheme in ("http", "https")
    if is_web:
        server = f"{host}:{port}" if port else host
        origin = f"{parts.scheme}://{server}"
    else:
        # Hosts such as `ssh.github.com` and aliases such as `github.com-work` serve no pages.
        host = re.sub(r"^(?:alt)?ssh\.|(?<=\.com)-[\w-]+$", "", host)
        origin = f"https://{host}"
    return Remote(host, path, f"{origin}/{quote(path, errors='replace')}", is_web)
