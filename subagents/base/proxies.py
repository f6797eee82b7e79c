"""The proxy that the environment names for an address, read as curl reads it."""

from dataclasses import dataclass
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from subagents.base.errors import UsageError

# Names are looked up by the proxy, as with `socks5h`, whichever of these is written.
_SCHEMES = {"http": "http", "https": "https"} | dict.fromkeys(
    ("socks", "socks5", "socks5h"), "socks5"
)


@dataclass(frozen=True)
class Proxy:
    # A message names this, and never the address, which may hold a password.
    variable: str
    url: str

    @property
    def is_socks(self) -> bool:
        return self.url.startswith("socks")


def proxy_for(address: str) -> Proxy | None:
    target = urlsplit(address)
    proxies = getproxies()
    kind = target.scheme if target.scheme in proxies else "all"
    if kind not in proxies or proxy_bypass(target.netloc.rpartition("@")[2]):
        return None
    scheme, _, rest = proxies[kind].strip().rpartition("://")
    proxy = Proxy(f"{kind.upper()}_PROXY", f"{_SCHEMES.get(scheme.lower() or 'http')}://{rest}")
    try:
        parts = urlsplit(proxy.url)
        if parts.scheme in _SCHEMES and parts.hostname and (parts.port or not proxy.is_socks):
            return proxy
    except ValueError:
        pass
    raise UsageError(
        f"{proxy.variable} names no proxy that Gofer can use. "
        "Write http://host:port or socks5://host:port, or unset it."
    )


def the_way_to(address: str) -> str:
    """What to check when a connection fails: "the network", or the proxy on the way."""
    proxy = proxy_for(address)
    return f"the proxy in {proxy.variable} (NO_PROXY goes around it)" if proxy else "the network"
