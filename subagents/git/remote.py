"""What a remote's URL says about its forge, with any credential left behind."""

import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlsplit

SCP_STYLE = re.compile(r"(?:([^/]*)@)?([\w.-]+):(?!//)(.+)")
# By a word in the host's name.
_FORGES = {
    "github": "github",
    "gitlab": "gitlab",
    "gitea": "gitea",
    "forgejo": "gitea",
    "codeberg": "gitea",
}


@dataclass(frozen=True)
class Remote:
    host: str
    path: str
    # The address of the repository's page, if the host serves one.
    web: str
    # `github`, `gitlab` or `gitea`, where that is known.
    forge: str | None = None
    # False where `web` is a guess from an ssh address.
    is_web: bool = field(default=True, compare=False)

    def commit_url(self, sha: str) -> str | None:
        page = "-/commit" if self.forge == "gitlab" else "commit"
        return self.forge and f"{self.web}/{page}/{sha}"

    def pull_url(self, number: int) -> str | None:
        page = {"gitlab": "-/merge_requests", "gitea": "pulls"}.get(self.forge or "", "pull")
        return self.forge and f"{self.web}/{page}/{number}"

    def line_url(self, sha: str, path: str, line: int) -> str | None:
        page = {"gitlab": "-/blob", "gitea": "src/commit"}.get(self.forge or "", "blob")
        # A page that is rendered has no lines to go to.
        plain = "?display=source" if self.forge == "gitea" else "?plain=1"
        query = plain if path.lower().endswith((".md", ".rst", ".ipynb", ".csv")) else ""
        return self.forge and f"{self.web}/{page}/{sha}/{quote(path)}{query}#L{line}"


def parse_remote(url: str) -> Remote | None:
    """None for a local path, or anything else that names no host."""
    scp = SCP_STYLE.fullmatch(url)
    if scp:
        url = f"ssh://{scp[2]}/{scp[3]}"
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
        origin = f"{parts.scheme}://{host}{f':{port}' if port else ''}"
    else:
        host = re.sub(r"^(?:alt)?ssh\.|(?<=\.com)-[\w-]+$", "", host)
        origin = f"https://{host}"
    forge = next((_FORGES[word] for word in re.split(r"[.-]", host) if word in _FORGES), None)
    return Remote(host, path, f"{origin}/{quote(path, errors='replace')}", forge, is_web)
