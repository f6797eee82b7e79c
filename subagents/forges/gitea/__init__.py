"""Support for Gitea, and for Forgejo, which began as a copy of it."""

import re

from subagents.forges.kind import ForgeKind
from subagents.git.remote import PageNames
from subagents.settings.schema import Settings

_ANY_PAGE = r"(?:src|pulls|issues|commits?|actions|releases)(?:/.*)?"


class GiteaKind(ForgeKind):
    name = "Gitea"
    host_words = ("gitea", "forgejo", "codeberg")
    api_path = "/api/v1"
    pages = PageNames(commit="commit", pull="pulls", file="src/commit", as_source="display=source")
    templates = (".gitea/pull_request_template.md", ".forgejo/pull_request_template.md")

    def without_page(self, url: str, settings: Settings) -> str:
        for server in self.servers(settings):
            start = re.escape(server.netloc + server.path)
            url = re.sub(rf"^(\w+://{start}/[^/]+/[^/]+)/{_ANY_PAGE}$", r"\1", url)
        return url


KIND = GiteaKind()
