"""Which forge a remote is on, as far as the settings tell, and which token is that forge's."""

from dataclasses import dataclass, field, replace
from urllib.parse import SplitResult, quote, urlsplit

from subagents.git.remote import Remote
from subagents.settings.schema import Settings

_USUAL_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True, kw_only=True)
class ForgeHost:
    """A forge whose API Gofer speaks."""

    name: str
    # What its repositories' addresses start with.
    root: str
    api: str
    token: str | None = field(repr=False)
    token_variable: str
    address_variable: str
    # Whether the operator has named it. Any other is asked only about what a person names.
    is_set_up: bool = True

    @property
    def token_refused(self) -> str:
        return (
            f"{self.name} refused {self.token_variable}: it has expired or was revoked. "
            "Make a new token that can read the repository, set it, and restart Gofer"
        )


def github_site(settings: Settings) -> ForgeHost:
    return ForgeHost(
        name="GitHub",
        root=settings.github_origin,
        api=settings.github_api,
        token=settings.github_token,
        token_variable="GITHUB_TOKEN",
        address_variable="GITHUB_API_URL",
        is_set_up=bool(settings.github_token or settings.github_api_url),
    )


def gitea_places(settings: Settings) -> list[SplitResult]:
    """GITEA_TOKEN is the first one's."""
    return [place for place, kind in _named(settings) if kind == "gitea"]


def has_forge(settings: Settings) -> bool:
    return github_site(settings).is_set_up or bool(gitea_places(settings))


def site_of(remote: Remote | None, settings: Settings) -> ForgeHost | None:
    if remote is None:
        return None
    for number, place in enumerate(gitea_places(settings)):
        root = _root_of(remote, place)
        if root:
            return ForgeHost(
                name="Gitea",
                root=root,
                api=f"{root}/api/v1",
                token=None if number else settings.gitea_token,
                token_variable="GITEA_TOKEN",
                address_variable="GOFER_FORGES",
            )
    is_on_github = remote.host == urlsplit(settings.github_origin).hostname
    return github_site(settings) if is_on_github else None


def recognised(remote: Remote | None, settings: Settings) -> Remote | None:
    """With the forge and the page that the settings name, which its address may not tell."""
    if remote is None:
        return None
    site = site_of(remote, settings)
    if site:
        path = "/".join(remote.path.split("/")[-2:])
        web = f"{site.root}/{quote(path, errors='replace')}"
        return replace(remote, path=path, web=web, forge=site.name.lower())
    named = {place.hostname: kind for place, kind in _named(settings)}
    return replace(remote, forge=named.get(remote.host, remote.forge))


def is_same(one: Remote | None, other: Remote, settings: Settings) -> bool:
    known = (recognised(remote, settings) for remote in (one, other))
    return len({remote and (remote.host, remote.path.lower()) for remote in known}) == 1


def _named(settings: Settings) -> list[tuple[SplitResult, str]]:
    entries = (entry.replace(" ", "").split("=") for entry in settings.forges)
    return [
        (urlsplit(("" if "//" in place else "//") + place.rstrip("/")), kind.lower())
        for place, kind in entries
    ]


def _root_of(remote: Remote, place: SplitResult) -> str | None:
    """Another port is another server. An ssh address has neither the web's port nor its prefix."""
    if remote.host != place.hostname or "/" not in remote.path:
        return None
    if not remote.is_web:
        return f"{place.scheme or 'https'}://{place.netloc.lower()}{place.path}"
    web = urlsplit(remote.web)
    usual = _USUAL_PORTS[web.scheme]
    root = remote.web.rsplit("/", 2)[0]
    is_same_server = place.scheme in ("", web.scheme) and (web.port or usual) == (
        place.port or usual
    )
    return root if is_same_server and web.path.startswith(f"{place.path}/") else None
