"""What Gofer must know of a kind of forge before it asks one anything."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar
from urllib.parse import SplitResult, urlsplit

from subagents.git.remote import PageNames, Remote
from subagents.settings.schema import Settings

_USUAL_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True, kw_only=True)
class ForgeHost:
    """A forge whose API Gofer speaks, and what Gofer signs in with there."""

    kind: ForgeKind
    # What its repositories' addresses start with.
    root: str
    api: str
    token: str | None = field(repr=False)
    # What messages call the sign-in.
    token_variable: str
    address_variable: str
    # Whether the operator has named it. Any other is asked only about what a person names.
    is_set_up: bool = True

    @property
    def name(self) -> str:
        return self.kind.name

    @property
    def token_refused(self) -> str:
        """Return the message for a token that the forge has refused, without a full stop."""
        return (
            f"{self.name} refused {self.token_variable}: it has expired or was revoked. "
            "Make a new token that can read the repository, set it, and restart Gofer"
        )

    @property
    def how_to_sign_in(self) -> str:
        """Return what gives Gofer a token that it lacks, as it follows "To read it,"."""
        return f"set {self.token_variable}"

    async def current_token(self) -> str | None:
        """Return the token to send now, to the API and with git. Raises ForgeError."""
        return self.token


class ForgeKind(ABC):
    """A kind of forge. Its folder's `__init__` has it as `KIND`, and imports nothing slow."""

    name: ClassVar[str]
    # One of these in a host's name gives its pages links, even if no setting names the host.
    host_words: ClassVar[tuple[str, ...]]
    api_path: ClassVar[str]
    pages: ClassVar[PageNames]
    # What follows a repository's address in that of a CI run. Its groups are `RunPage`'s fields.
    run_page: ClassVar[str]
    # Where a pull request's last commit is, and what stands before its number.
    pull_ref: ClassVar[str] = "refs/pull/{}/head"
    pull_sign: ClassVar[str] = "#"
    # The files, in lower case, that may hold the template of a pull request's description.
    templates: ClassVar[tuple[str, ...]] = ()

    @property
    def word(self) -> str:
        """Return its name in GOFER_FORGES."""
        return self.name.lower()

    @property
    def token_variable(self) -> str:
        """Return the name of the setting that holds its token, such as GITLAB_TOKEN."""
        return f"{self.name.upper()}_TOKEN"

    @abstractmethod
    def without_page(self, url: str, settings: Settings) -> str:
        """Return the repository's own address if `url` is one of its pages, and else `url`."""

    def token(self, settings: Settings) -> str | None:
        token: str | None = getattr(settings, self.token_variable.lower())
        return token

    def has_sign_in(self, settings: Settings) -> bool:
        """Return whether Gofer can sign in to the first of its `servers`."""
        return bool(self.token(settings))

    def is_set_up(self, settings: Settings) -> bool:
        """Return whether the operator wants Gofer to ask this kind of forge by itself."""
        return bool(self.servers(settings))

    def servers(self, settings: Settings) -> list[SplitResult]:
        """Return the addresses of its servers. The token is only for the first."""
        return [address for address, word in named_forges(settings) if word == self.word]

    def host_of(self, remote: Remote, settings: Settings) -> ForgeHost | None:
        """Return the server of this kind that `remote` is on, if there is one."""
        for index, server in enumerate(self.servers(settings)):
            if _is_on(remote, server):
                root = self.root_of(remote, server)
                return ForgeHost(
                    kind=self,
                    root=root,
                    api=root + self.api_path,
                    token=self.token(settings) if index == 0 else None,
                    token_variable=self.token_variable,
                    address_variable="GOFER_FORGES",
                    is_set_up=self.is_set_up(settings),
                )
        return None

    def root_of(self, remote: Remote, server: SplitResult) -> str:
        """Return the web address of the `server` that `remote` is on."""
        if remote.is_web:
            return remote.web.rsplit("/", 2)[0]  # This drops `/owner/name`.
        return f"{server.scheme}://{server.netloc.lower()}{server.path}"

    def path_of(self, remote: Remote, site: ForgeHost) -> str:
        """Return the repository's `owner/name`. Anything before that is the server's own path."""
        return "/".join(remote.path.split("/")[-2:])


def named_forges(settings: Settings) -> list[tuple[SplitResult, str]]:
    """Return the address and the kind, such as `gitea`, of each entry of GOFER_FORGES.

    An entry is on https unless it says http, so that no remote can have a token sent unencrypted.
    """
    forges = []
    for entry in settings.forges:
        address, word = entry.replace(" ", "").split("=")
        prefix = "" if "://" in address else "https://"
        forges.append((urlsplit(prefix + address.rstrip("/")), word.lower()))
    return forges


def _is_on(remote: Remote, server: SplitResult) -> bool:
    if remote.host != server.hostname or "/" not in remote.path:
        return False
    if not remote.is_web:
        # An ssh address has neither the web's port nor its path prefix, so the host decides.
        return True
    web = urlsplit(remote.web)
    usual_port = _USUAL_PORTS[web.scheme]
    has_same_scheme = server.scheme == web.scheme
    has_same_port = (web.port or usual_port) == (server.port or usual_port)
    return has_same_scheme and has_same_port and web.path.startswith(f"{server.path}/")
