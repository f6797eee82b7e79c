"""What a remote's URL says about its forge, with any credential left behind."""

import re
from dataclasses import dataclass
from urllib.parse import quote, unquote, urlsplit

_SCP_STYLE = re.compile(r"(?:[^/]*@)?([\w.-]+):(?!//)(.+)")
_COMMIT_PAGES = {
    "github": "commit",
    "gitlab": "-/commit",
    "gitea": "commit",
    "forgejo": "commit",
    "codeberg": "commit",
}


@dataclass(frozen=True)
class Remote:
    host: str
    path: str
    # The address of the repository's page, if the host serves one.
    web: str

    def commit_url(self, sha: str) -> str | None:
        """A link to the commit, where the host's name shows a forge whose links are known."""
        words = re.split(r"[.-]", self.host)
        page = next((page for forge, page in _COMMIT_PAGES.items() if forge in words), None)
        return page and f"{self.web}/{page}/{sha}"


def parse_remote(url: str) -> Remote | None:
    """None for a local path, or anything else that names no host."""
    if scp := _SCP_STYLE.fullmatch(url):
        url = f"ssh://{scp[1]}/{scp[2]}"
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port
    except ValueError:
        return None
    path = unquote(parts.path).strip("/").removesuffix(".git")
    # An `@` in the path is the tail of a password that had a slash in it.
    if not re.fullmatch(r"[a-z0-9.-]+", host) or not path or "@" in path:
        return None
    if parts.scheme in ("http", "https"):
        origin = f"{parts.scheme}://{host}{f':{port}' if port else ''}"
    else:
        host = re.sub(r"^(?:alt)?ssh\.|(?<=\.com)-[\w-]+$", "", host)
        origin = f"https://{host}"
    return Remote(host, path, f"{origin}/{quote(path, errors='replace')}")
