"""Support for GitLab, on gitlab.com or on a server of the team's own."""

from urllib.parse import SplitResult, unquote, urlsplit

from subagents.forges.kind import ForgeHost, ForgeKind
from subagents.git.remote import PageNames, Remote
from subagents.settings.schema import Settings

_PUBLIC_SERVER = urlsplit("https://gitlab.com")


class GitLabKind(ForgeKind):
    name = "GitLab"
    host_words = ("gitlab",)
    api_path = "/api/v4"
    pages = PageNames(
        commit="-/commit", pull="-/merge_requests", file="-/blob", as_source="plain=1"
    )
    run_page = r"-/(?:pipelines/(?P<run>\d{1,20})|jobs/(?P<job>\d{1,20}))"
    pull_ref = "refs/merge-requests/{}/head"
    pull_sign = "!"
    templates = (".gitlab/merge_request_templates/default.md",)

    def without_page(self, url: str, settings: Settings) -> str:
        return url.partition("/-/")[0]

    def is_set_up(self, settings: Settings) -> bool:
        """Return whether there is a token, without which GitLab shows no review or comment."""
        return self.has_sign_in(settings)

    def servers(self, settings: Settings) -> list[SplitResult]:
        """Return its servers, and last gitlab.com."""
        return [*super().servers(settings), _PUBLIC_SERVER]

    def root_of(self, remote: Remote, server: SplitResult) -> str:
        """Return the server's address. Only the settings can tell its own path from a group."""
        if not remote.is_web:
            return super().root_of(remote, server)
        web = urlsplit(remote.web)
        return f"{web.scheme}://{web.netloc}{server.path}"

    def path_of(self, remote: Remote, site: ForgeHost) -> str:
        """Return the project's path, with all its groups."""
        if not remote.is_web:
            return remote.path
        return unquote(remote.web.removeprefix(f"{site.root}/"))


KIND = GitLabKind()
