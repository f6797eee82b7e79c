"""The proxy that the environment names for an address, read as curl reads it."""

from dataclasses import dataclass
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from subagents.base.errors import UsageError

# A SOCKS proxy always looks up host names itself, as with `socks5h`, whichever scheme is written.
_SCHEMES = {
    "http": "http",
    "https": "https",
    "socks": "socks5",
    "socks5": "socks5",
    "socks5h": "socks5",
}


@dataclass(frozen=True)
class Proxy:
    """A proxy's address, and the environment variable that set it."""

    # Messages name the variable and never the address, which may hold a password.
    variable: str
    url: str

    @property
    def is_socks(self) -> bool:
        return self.url.startswith("socks")


def proxy_for(address: str) -> Proxy | None:
    """Return the proxy to use for `address`, or None if the connection is to be direct.

    Raise UsageError if the proxy's variable is malformed.
    """
    target = urlsplit(address)
    proxies = getproxies()
    kind = target.scheme if target.scheme in proxies else "all"
    host = target.netloc.rpartition("@")[2]
    if kind not in proxies or proxy_bypass(host):
        return None
    written_scheme, _, location = proxies[kind].strip().rpartition("://")
    scheme = _SCHEMES.get(written_scheme.lower() or "http")
    proxy = Proxy(f"{kind.upper()}_PROXY", f"{scheme}://{location}")
    if not _is_usable(proxy):
        raise UsageError(
            f"{proxy.variable} names no proxy that Gofer can use. "
            "Write http://host:port or socks5://host:port, or unset it."
        )
    return proxy


def _is_usable(proxy: Proxy) -> bool:
    """Tell whether the proxy's URL has a known scheme, a host and, for SOCKS, a port."""
    try:
        parts = urlsplit(proxy.url)
        port = parts.port
    except ValueError:
        return False
    if proxy.is_socks and not port:
        return False
    return parts.scheme in _SCHEMES and bool(parts.hostname)


def describe_route(address: str) -> str:
    """Name what to check when a connection to `address` fails: the network, or its proxy."""
    proxy = proxy_for(address)
    return f"the proxy in {proxy.variable} (NO_PROXY goes around it)" if proxy else "the network"
