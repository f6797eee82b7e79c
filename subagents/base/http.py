"""Proxy support for aiohttp's requests."""

from typing import Any

import aiohttp
from aiohttp_socks import ProxyConnectionError, ProxyConnector, ProxyError, ProxyTimeoutError

from subagents.base.proxies import proxy_for

UNREACHABLE = (OSError, aiohttp.ClientError, ProxyConnectionError, ProxyError, ProxyTimeoutError)


def connector_and_proxy(address: str, **options: Any) -> tuple[aiohttp.TCPConnector, str | None]:
    """Return the session's connector and the requests' `proxy` argument for `address`.

    aiohttp's own `trust_env` knows no SOCKS or ALL_PROXY, and would also sign in from ~/.netrc.
    """
    proxy = proxy_for(address)
    if proxy is None:
        return aiohttp.TCPConnector(**options), None
    if proxy.is_socks:
        return ProxyConnector.from_url(proxy.url, rdns=True, **options), None
    return aiohttp.TCPConnector(**options), proxy.url
