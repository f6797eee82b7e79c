"""What every part of GitHub's API shares."""

from urllib.parse import quote

from subagents.base.errors import GoferError
from subagents.git.remote import Remote


class GitHubError(GoferError):
    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.status = status


def api_path(remote: Remote) -> str:
    return f"/repos/{quote(remote.path, errors='replace')}"


TOKEN_REFUSED = (
    "GitHub refused GITHUB_TOKEN: it has expired or was revoked. "
    "Make a new token that can read the repository, set it, and restart Gofer"
)
