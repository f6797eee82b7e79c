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
        """Return the message for a token that the forge has refused, without a full stop."""
        return (
            f"{self.name} refused {self.token_variable}: it has expired or was revoked. "
            "Make a new token that can read the repository, set it, and restart Gofer"
        )


def github_site(settings: Settings) -> ForgeHost:
    """Return the GitHub, or GitHub Enterprise server, that the settings point to."""
    return ForgeHost(
        name="GitHub",
        root=settings.github_origin,
        api=settings.github_api,
        token=settings.github_token,
        token_variable="GITHUB_TOKEN",
        address_variable="GITHUB_API_URL",
        is_set_up=bool(settings.github_token or settings.github_api_url),
    )


def gitea_servers(settings: Settings) -> list[SplitResult]:
    """Return the addresses of the Gitea servers in the settings. GITEA_TOKEN is for the first."""
    return [server_url for server_url, kind in _configured_forges(settings) if kind == "gitea"]


def has_forge(settings: Settings) -> bool:
    """Tell whether the operator has set up any forge."""
    return github_site(settings).is_set_up or bool(gitea_servers(settings))


def forge_host_of(remote: Remote | None, settings: Settings) -> ForgeHost | None:
    """Return the forge whose API serves `remote`, or None if the settings know of none."""
    if remote is None:
        return None
    for index, server_url in enumerate(gitea_servers(settings)):
        root = _web_root(remote, server_url)
        if root:
            return ForgeHost(
                name="Gitea",
                root=root,
                api=f"{root}/api/v1",
                token=settings.gitea_token if index == 0 else None,
                token_variable="GITEA_TOKEN",
                address_variable="GOFER_FORGES",
            )
    is_on_github = remote.host == urlsplit(settings.github_origin).hostname
    return github_site(settings) if is_on_github else None


def with_known_forge(remote: Remote | None, settings: Settings) -> Remote | None:
    """Return `remote` with the forge and the web page that the settings give it.

    The remote's own address may not tell which kind of forge it is on, or where its web page is.
    """
    if remote is None:
        return None
    site = forge_host_of(remote, settings)
    if site:
        # Only `owner/name` is the repository's. Anything before that is the server's path prefix.
        path = "/".join(remote.path.split("/")[-2:])
        web = f"{site.root}/{quote(path, errors='replace')}"
        return replace(remote, path=path, web=web, forge=site.name.lower())
    kinds_by_host = {server_url.hostname: kind for server_url, kind in _configured_forges(settings)}
    return replace(remote, forge=kinds_by_host.get(remote.host, remote.forge))


def is_same_repository(remote: Remote | None, other: Remote, settings: Settings) -> bool:
    """Tell whether two remotes are the same repository, however their addresses are written."""
    first = with_known_forge(remote, settings)
    second = with_known_forge(other, settings)
    if first is None or second is None:
        return False
    return first.host == second.host and first.path.lower() == second.path.lower()


def _configured_forges(settings: Settings) -> list[tuple[SplitResult, str]]:
    """Return the address and the kind, such as `gitea`, of each entry of GOFER_FORGES."""
    forges = []
    for entry in settings.forges:
        address, kind = entry.replace(" ", "").split("=")
        # Without the slashes, urlsplit would take the host for a path.
        prefix = "" if "//" in address else "//"
        forges.append((urlsplit(prefix + address.rstrip("/")), kind.lower()))
    return forges


def _web_root(remote: Remote, server: SplitResult) -> str | None:
    """Return the web address of `server` if `remote` is on that server, or else None."""
    if remote.host != server.hostname or "/" not in remote.path:
        return None
    if not remote.is_web:
        # An ssh address has neither the web's port nor its path prefix, so the host decides.
        return f"{server.scheme or 'https'}://{server.netloc.lower()}{server.path}"
    web = urlsplit(remote.web)
    usual_port = _USUAL_PORTS[web.scheme]
    has_same_scheme = server.scheme in ("", web.scheme)
    has_same_port = (web.port or usual_port) == (server.port or usual_port)
    if has_same_scheme and has_same_port and web.path.startswith(f"{server.path}/"):
        return remote.web.rsplit("/", 2)[0]  # This drops `/owner/name`.
    return None
