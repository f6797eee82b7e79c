"""The address of a repository, parsed from what someone typed and checked before git sees it."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import unquote, urlsplit

from subagents.base.errors import UsageError
from subagents.base.text import readable, shorten
from subagents.forges.hosts import KINDS, forge_host_of, with_known_forge
from subagents.forges.kind import named_forges
from subagents.git.remote import SCP_STYLE, Remote, parse_remote
from subagents.secrets.redaction import Redactor
from subagents.settings import Settings

MAX_ADDRESS_LENGTH = 500
MAX_NAME_LENGTH = 100

_OWNER_AND_NAME = re.compile(r"\w[\w-]*/(?!\.+$)[\w.-]+", re.ASCII)
_HOST_AND_PATH = re.compile(r"\w[\w-]*(\.[\w-]+)+/.+", re.ASCII)
_HOST_WITH_PORT = re.compile(
    r"(?P<user>\w[\w.-]*@)?(?P<host>\w[\w.-]*):(?P<port>\d{1,5})/(?P<path>.+)", re.ASCII
)
_URL = re.compile(
    r"(?P<scheme>https?|ssh|git)://(?:(?P<user>\w[\w.-]*)@)?(?P<host>[a-z\d][a-z\d.-]*)"
    r"(?::(?P<port>\d{1,5}))?(?P<path>(?:/(?!\.+(?:/|$))[\w.~+][\w.~+-]*)+)",
    re.ASCII | re.IGNORECASE,
)
_CREDENTIAL = re.compile(r"https?://[^?#]*@|\w+://[^/]*:.*@|.*[?&]\w*token=", re.IGNORECASE)
_USUAL_PORTS = {"https": "443", "ssh": "22"}


@dataclass(frozen=True)
class Address:
    """Where a repository is fetched from: a URL, or a folder on this machine."""

    # Git is given this URL, which has no credential, or this absolute path.
    url: str
    # The remote is None for a folder.
    remote: Remote | None

    @property
    def source(self) -> str:
        """The host and path of the repository, fit to show in a channel."""
        return f"{self.remote.host}/{self.remote.path}" if self.remote else "a local folder"

    @property
    def identity(self) -> str:
        """A key that the https and ssh addresses of a repository share, unless one has a port."""
        if self.remote is None:
            return self.url
        without_scheme = self.remote.web.partition("://")[2]
        return unquote(without_scheme).casefold()

    @property
    def names(self) -> tuple[str, ...]:
        """The names that a mirror could get, from the shortest to the least likely to be taken."""
        if self.remote:
            return (self.remote.path.rpartition("/")[2], self.remote.path, self.source)
        folder = self.url.removesuffix("/.git").rpartition("/")[2].removesuffix(".git")
        return (readable(folder) or "repository",)


@lru_cache(maxsize=1024)
def stored_address(url: str) -> Address:
    """Return the address for a URL or an absolute path that has already been checked."""
    return Address(url, None if url.startswith("/") else parse_remote(url))


def parse_address(text: str, settings: Settings, *, is_operator: bool = False) -> Address:
    """Return the address that someone typed as a URL or as `owner/name`, or raise UsageError.

    Only the operator may give a folder, or any host and protocol.
    """
    text = text.strip().strip("<>\"'`“”‘’").strip().removeprefix("git clone ")
    if not (is_operator and os.path.isdir(text)):
        text = _add_scheme_before_port(text, settings)
    return check_address(text, settings, is_operator=is_operator)


def check_address(text: str, settings: Settings, *, is_operator: bool = False) -> Address:
    """Return the address if Gofer may fetch from it, or raise UsageError.

    As in git's own configuration, what follows the colon of `host:123/name` is a path here.
    """
    if len(text) > MAX_ADDRESS_LENGTH:
        raise UsageError(f"A repository's address has at most {MAX_ADDRESS_LENGTH} characters.")
    refuse_credentials(text, settings)
    folder = _local_folder(text) if is_operator else None
    if folder:
        return stored_address(folder)

    is_owner_and_name = bool(_OWNER_AND_NAME.fullmatch(text))
    if is_owner_and_name:
        text = f"{settings.github_origin}/{text.removesuffix('.git')}.git"
    elif _HOST_AND_PATH.fullmatch(text):
        text = f"https://{text}"
    url = _strip_to_repository(text.rstrip("/"), settings)

    parts = _URL.fullmatch(_with_ssh_scheme(url))
    # The schemes that have a usual port, https and ssh, are the encrypted ones.
    is_encrypted = parts is not None and parts["scheme"].lower() in _USUAL_PORTS
    is_scheme_allowed = is_encrypted or is_operator or is_owner_and_name
    if not (parts and is_scheme_allowed and parse_remote(url)):
        forms = "an https or ssh URL, a folder," if is_operator else "an https or ssh URL"
        raise UsageError(f"Give {forms} or owner/name, as in https://github.com/acme/api.")
    if not is_operator:
        _require_allowed_host(parts, settings)
    if SCP_STYLE.fullmatch(url):
        return stored_address(url)
    return stored_address(parts["scheme"].lower() + url[parts.end("scheme") :])


def public_address(url: str, settings: Settings) -> Address:
    """Return the web address at which anyone could read the repository that a file calls `url`.

    Raise UsageError if that is a folder, or is on a host from which Discord may add no mirror.
    """
    remote = with_known_forge(parse_remote(url), settings)
    if remote is None or url.lower().startswith("file:"):
        raise UsageError("its address is on no host, and is not that of a repository here")
    if forge_host_of(remote, settings):
        web_url = f"{remote.web}.git"
    else:
        suffix = ".git" if url.rstrip("/").endswith(".git") else ""
        web_url = f"https://{remote.web.partition('://')[2]}{suffix}"
    parts = _URL.fullmatch(web_url)
    if parts is None or len(web_url) > MAX_ADDRESS_LENGTH:
        raise UsageError("its address is not valid")
    try:
        _require_allowed_host(parts, settings)
    except UsageError:
        source = shorten(f"{remote.host}/{remote.path}", MAX_NAME_LENGTH)
        raise UsageError(f"Gofer may not fetch {source}; allow it in GOFER_MIRROR_HOSTS") from None
    return stored_address(web_url)


def _add_scheme_before_port(text: str, settings: Settings) -> str:
    """Return `host:port/path` as a URL, since git would take the port for part of an ssh path."""
    parts = _HOST_WITH_PORT.fullmatch(text)
    if parts is None:
        return text
    if parts["user"] and "/" not in parts["path"].strip("/"):
        return text  # In `git@host:123/api`, the number is the owner's name.
    if parts["user"] or parts["port"] == _USUAL_PORTS["ssh"]:
        return f"ssh://{text}"
    server = f"{parts['host']}:{parts['port']}".lower()
    for named, _kind in named_forges(settings):
        if named.netloc.lower() == server:
            return f"{named.scheme}://{text}"
    return f"https://{text}"


def _with_ssh_scheme(url: str) -> str:
    """Return `user@host:path` as an `ssh://` URL, and any other address as it is."""
    scp = SCP_STYLE.fullmatch(url)
    if scp is None:
        return url
    user, host, path = scp.groups()
    login = f"{user}@" if user else ""
    return f"ssh://{login}{host}/{path.lstrip('/')}"


def refuse_credentials(text: str, settings: Settings) -> None:
    """Raise UsageError if the text holds a user name in a web URL, or any secret."""
    if _CREDENTIAL.match(text) or Redactor(settings.secrets())(text) != text:
        raise UsageError(
            "That address holds a user name or a secret. Give the address alone: Gofer signs in "
            "with the operator's token or SSH key. If you typed a token, revoke it."
        )


def _local_folder(text: str) -> str | None:
    """Return the real path of the folder that the text names, or None if it names none.

    Raise UsageError if the text looks like a path and there is no such folder.
    """
    if text.startswith("file://"):
        text = unquote(text.removeprefix("file://"))
    path = os.path.expanduser(text)
    if os.path.isdir(path):
        return os.path.realpath(path)
    if path.startswith(("/", "./", "../")):
        raise UsageError(f"There is no folder {shorten(path, 200)}. Check the path.")
    return None


def _strip_to_repository(url: str, settings: Settings) -> str:
    """Return the URL of the repository itself, given that of any of its pages.

    People paste whichever page of a repository they have open.
    """
    if not url.lower().startswith("http"):
        return url
    url = re.sub(r"(?i)^(https://[^/]+):443/", r"\1/", url)
    url = re.split(r"[?#]", url)[0]
    for kind in KINDS:
        url = kind.without_page(url, settings)
    return url.rstrip("/")


def _require_allowed_host(parts: re.Match[str], settings: Settings) -> None:
    """Raise UsageError unless Discord may add the repository whose URL has these parts."""
    host = parts["host"].lower()
    if parts["port"] not in (None, _USUAL_PORTS.get(parts["scheme"].lower())):
        host += f":{parts['port']}"
    location = f"{host}{parts['path'].lower().removesuffix('.git')}/"
    allowed = settings.mirror_hosts or _hosts_allowed_by_default(settings)
    if not any(location.startswith(f"{entry.lower().rstrip('/')}/") for entry in allowed):
        raise UsageError(
            f"From Discord I take repositories only on {', '.join(sorted(allowed))}. "
            "Whoever runs me can allow others with GOFER_MIRROR_HOSTS."
        )


def _hosts_allowed_by_default(settings: Settings) -> set[str]:
    """Return GitHub's host and that of each token, as their web and their ssh URLs have them."""
    forges = [urlsplit(settings.github_origin)]
    for kind in KINDS:
        if kind.has_sign_in(settings):
            forges += kind.servers(settings)[:1]
    hosts = set()
    for forge in forges:
        hosts.add(forge.netloc + forge.path)
        hosts.add(forge.hostname or "")
    return hosts


def choose_name(address: Address, wanted: str | None, taken: Iterable[str]) -> str:
    """Return the `wanted` name for a mirror, or by default the address's first free name.

    Raise UsageError if the name is not valid or is `taken`.
    """
    wanted = (wanted or "").strip()
    is_invalid = wanted and (
        len(wanted) > MAX_NAME_LENGTH or not wanted.isprintable() or wanted[0] in "~-#"
    )
    if is_invalid:
        raise UsageError(
            f"A name has at most {MAX_NAME_LENGTH} printable characters, and no ~, - or # first."
        )
    taken_names = {name.casefold() for name in taken}
    names = (wanted,) if wanted else (*address.names, f"{address.names[0]}-mirror")
    for name in names:
        if name.casefold() not in taken_names:
            return name
    raise UsageError(f"There is already a repository called {names[0]}. Give this one a name.")


def parse_owner(text: str, settings: Settings) -> str | None:
    """Return the GitHub owner if `text` is just its name, `name/*` or its page, and else None."""
    text = text.strip().removeprefix(f"{settings.github_origin}/").removeprefix("orgs/")
    owner = re.fullmatch(r"(\w[\w-]{0,99})(?:/\*?)?", text, re.ASCII)
    if owner is None:
        return None
    refuse_credentials(text, settings)
    return owner[1]
