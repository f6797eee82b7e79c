"""Support for GitHub and GitHub Enterprise."""

import asyncio
from dataclasses import dataclass, field, replace
from urllib.parse import SplitResult, urlsplit

from subagents.base.imports import import_heavy
from subagents.forges.kind import ForgeHost, ForgeKind
from subagents.git.remote import PageNames, Remote
from subagents.settings.schema import Settings


@dataclass(frozen=True, kw_only=True)
class AppInstallation(ForgeHost):
    """GitHub as a GitHub App has it for one owner: with a token and a rate limit of its own."""

    app_id: str
    # This is the private key, or the path of its file.
    key: str = field(repr=False)
    owner: str

    @property
    def token_refused(self) -> str:
        return f"GitHub refused Gofer's App. Check that it is still installed for {self.owner}"

    @property
    def how_to_sign_in(self) -> str:
        return f"install Gofer's GitHub App for {self.owner}"

    async def current_token(self) -> str | None:
        await asyncio.to_thread(import_heavy, "subagents.forges.github.app")
        from subagents.forges.github.app import installation_token

        return await installation_token(self)


class GitHubKind(ForgeKind):
    name = "GitHub"
    host_words = ("github",)
    pages = PageNames(commit="commit", pull="pull", file="blob", as_source="plain=1")
    run_page = (
        r"actions/runs/(?P<run>\d{1,20})"
        r"(?:/attempts/(?P<attempt>\d{1,9}))?(?:/job/(?P<job>\d{1,20}))?"
    )
    templates = tuple(f"{folder}pull_request_template.md" for folder in (".github/", "", "docs/"))

    def without_page(self, url: str, settings: Settings) -> str:
        url = url.replace("://www.github.com/", "://github.com/")
        if url.lower().startswith(f"{settings.github_origin}/"):
            # Five parts are `https:`, an empty one, the host, the owner and the name.
            return "/".join(url.split("/")[:5])
        return url

    def has_sign_in(self, settings: Settings) -> bool:
        return bool(settings.github_token) or settings.has_github_app

    def is_set_up(self, settings: Settings) -> bool:
        return self.has_sign_in(settings) or bool(settings.github_api_url)

    def servers(self, settings: Settings) -> list[SplitResult]:
        return [urlsplit(settings.github_origin)]

    def host_of(self, remote: Remote, settings: Settings) -> ForgeHost | None:
        if remote.host != urlsplit(settings.github_origin).hostname:
            return None
        groups, _, _name = remote.path.rpartition("/")
        owner = groups.rpartition("/")[2]
        return self.site_for(owner, settings)

    def site_for(self, owner: str, settings: Settings) -> ForgeHost:
        """Return the GitHub that the settings point to, with the sign-in for `owner` there."""
        site = ForgeHost(
            kind=self,
            root=settings.github_origin,
            api=settings.github_api,
            token=settings.github_token,
            token_variable=self.token_variable,
            address_variable="GITHUB_API_URL",
            is_set_up=self.is_set_up(settings),
        )
        if not (settings.github_app_id and settings.github_app_key):
            return site
        return AppInstallation(
            **vars(replace(site, token=None, token_variable="Gofer's GitHub App")),
            app_id=settings.github_app_id,
            key=settings.github_app_key,
            owner=owner.lower(),
        )


KIND = GitHubKind()
