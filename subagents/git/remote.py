"""The host, path and forge that a remote's URL names, without any credential in it."""

import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlsplit

# This matches an ssh address written as `user@host:path`.
SCP_STYLE = re.compile(r"(?:([^/]*)@)?([\w.-]+):(?!//)(.+)")
# A word in the host's name tells which kind of forge it is.
_FORGES = {
    "github": "github",
    "gitlab": "gitlab",
    "gitea": "gitea",
    "forgejo": "gitea",
    "codeberg": "gitea",
}


@dataclass(frozen=True)
class Remote:
    """A repository on a host, with the addresses of its pages if the forge is known."""

    host: str
    path: str
    # The address of the repository's page, if the host serves one.
    web: str
    # `github`, `gitlab` or `gitea`, where that is known.
    forge: str | None = None
    # False where `web` is a guess from an ssh address.
    is_web: bool = field(default=True, compare=False)

    def commit_url(self, sha: str) -> str | None:
        """Return the address of a commit's page, or None if the forge is unknown."""
        if not self.forge:
            return None
        page = "-/commit" if self.forge == "gitlab" else "commit"
        return f"{self.web}/{page}/{sha}"

    def pull_url(self, number: int) -> str | None:
        """Return the address of a pull request's page, or None if the forge is unknown."""
        if not self.forge:
            return None
        page = {"gitlab": "-/merge_requests", "gitea": "pulls"}.get(self.forge, "pull")
        return f"{self.web}/{page}/{number}"

    def line_url(self, sha: str, path: str, line: int) -> str | None:
        """Return the address of a file's line at a commit, or None if the forge is unknown."""
        if not self.forge:
            return None
        page = {"gitlab": "-/blob", "gitea": "src/commit"}.get(self.forge, "blob")
        query = ""
        # Forges render these files, and a rendered page has no lines to go to.
        if path.lower().endswith((".md", ".rst", ".ipynb", ".csv")):
            query = "?display=source" if self.forge == "gitea" else "?plain=1"
        return f"{self.web}/{page}/{sha}/{quote(path)}{query}#L{line}"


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
    forge = next((_FORGES[word] for word in re.split(r"[.-]", host) if word in _FORGES), None)
    return Remote(host, path, f"{origin}/{quote(path, errors='replace')}", forge, is_web)
