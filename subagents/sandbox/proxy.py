"""The proxy that is a command's only way out of the sandbox. It lets it reach the listed hosts.

It is no library's, since it serves a socket that was made inside the sandbox, and has to tell which
hosts that one command did not get.
"""

import asyncio
import base64
import math
import socket
import urllib.request
from collections.abc import Collection
from contextlib import suppress
from fnmatch import fnmatchcase
from http import HTTPStatus

import h11
from yarl import URL

from subagents.base.concurrency import cancel_all
from subagents.sandbox.causes import describe_refusal
from subagents.sandbox.command import MissedHosts

_WEB_PORTS = (80, 443)
_CONNECT_SECONDS = 30
_RETRY_SECONDS = 0.1
_CHUNK_BYTES = 256 * 1024
# Each connection takes two of Gofer's file descriptors.
_MOST_CONNECTIONS = 128
_MOST_HOSTS_KEPT = 20
_END_OF_HEADERS = b"\r\n\r\n"
# The proxy sets these headers itself.
_REPLACED_HEADERS = (b"host", b"connection", b"proxy-connection", b"proxy-authorization")


class RegistryProxy:
    """An HTTP proxy for one command.

    It allows `hosts`, which are as in `Registries`, and notes failures in `missed_hosts`.
    """

    def __init__(self, hosts: Collection[str], missed_hosts: MissedHosts) -> None:
        self._missed_hosts = missed_hosts
        self._hosts = hosts

    async def serve(self, listener: socket.socket) -> None:
        """Serve the connections that come to `listener`, until this is cancelled."""
        loop = asyncio.get_running_loop()
        slots = asyncio.Semaphore(_MOST_CONNECTIONS)
        connections: set[asyncio.Task[None]] = set()
        listener.setblocking(False)
        try:
            while True:
                await slots.acquire()
                try:
                    client, _address = await loop.sock_accept(listener)
                except OSError:  # Gofer may be out of file descriptors for a moment.
                    slots.release()
                    await asyncio.sleep(_RETRY_SECONDS)
                    continue
                task = asyncio.create_task(self._serve_client(client))
                connections.add(task)
                task.add_done_callback(connections.discard)
                task.add_done_callback(lambda _task: slots.release())
        finally:
            await cancel_all(connections)

    async def _serve_client(self, client: socket.socket) -> None:
        """Connect a client to the one host that its first request names, if that is allowed."""
        reader, writer = await asyncio.open_connection(sock=client)
        try:
            with suppress(OSError, EOFError, ValueError, asyncio.LimitOverrunError):
                request = _parse_request(await reader.readuntil(_END_OF_HEADERS))
                is_tunnel = request.method == b"CONNECT"
                target = request.target.decode()
                url = URL(f"https://{target}" if is_tunnel else target)
                if self._allows(url):
                    await _relay(request, url, reader, writer, self._missed_hosts)
                else:
                    writer.write(_reply(HTTPStatus.FORBIDDEN, self._refuse(url)))
                await writer.drain()
        finally:
            writer.close()

    def _allows(self, url: URL) -> bool:
        names = [f"{url.raw_host}:{url.port}"]
        if url.port in _WEB_PORTS:
            names.append(url.raw_host or "")
        return any(fnmatchcase(name, host) for name in names for host in self._hosts)

    def _refuse(self, url: URL) -> str:
        """Note that the host of `url` was refused, and return what to tell the client."""
        _note_host(url, self._missed_hosts.refused)
        return describe_refusal([_host_of(url)])


def _host_of(url: URL) -> str:
    """Return the host of `url`, with its port if that is not a usual one."""
    return str(url.raw_host) if url.port in _WEB_PORTS else f"{url.raw_host}:{url.port}"


def _note_host(url: URL, hosts: list[str]) -> None:
    """Add the host of `url` to `hosts`, unless it is there already or the list is full."""
    host = _host_of(url)
    if host not in hosts and len(hosts) < _MOST_HOSTS_KEPT:
        hosts.append(host)


def _parse_request(head: bytes) -> h11.Request:
    """Return the request whose line and headers are `head`, or raise ValueError."""
    if head.startswith(b"CONNECT "):
        # Many clients send no Host header with it, which HTTP/1.1 would demand.
        head = head.replace(b" HTTP/1.1\r\n", b" HTTP/1.0\r\n", 1)
    parser = h11.Connection(h11.SERVER)
    parser.receive_data(head)
    try:
        request = parser.next_event()
    except h11.ProtocolError as error:
        raise ValueError(str(error)) from None
    assert isinstance(request, h11.Request)
    return request


async def _relay(
    request: h11.Request,
    url: URL,
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
    missed_hosts: MissedHosts,
) -> None:
    """Pass a request on to its host, and then copy bytes both ways until the host has finished."""
    upstream_proxy = _operators_proxy(url)
    next_hop = upstream_proxy or url
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            host_reader, host_writer = await asyncio.open_connection(
                next_hop.raw_host,
                next_hop.port,
                ssl=bool(upstream_proxy and upstream_proxy.scheme == "https") or None,
            )
    except OSError as error:
        # A client that asked for a tunnel shows only the reply's status, and not its text.
        _note_host(url, missed_hosts.unreachable)
        reason = error.strerror or "it did not answer"
        writer.write(_reply(HTTPStatus.BAD_GATEWAY, f"Gofer cannot reach {url.host}: {reason}."))
        return
    if request.method == b"CONNECT" and not upstream_proxy:
        writer.write(b"HTTP/1.1 200 Connection established" + _END_OF_HEADERS)
    else:
        host_writer.write(_onward_request(request, url, upstream_proxy))
    # Unless it has opened a tunnel, an upstream proxy would take what follows a request's body for
    # a new request, to any host.
    most_bytes = math.inf
    if upstream_proxy and request.method == b"CONNECT":
        answer = await host_reader.readuntil(_END_OF_HEADERS)
        writer.write(answer)
        if answer.split()[1:2] != [b"200"]:
            most_bytes = 0
    elif upstream_proxy:
        headers = dict(request.headers)
        is_chunked = b"transfer-encoding" in headers
        most_bytes = 0 if is_chunked else int(headers.get(b"content-length", 0))
    upload = asyncio.create_task(_copy(reader, host_writer, most_bytes))
    try:
        await _copy(host_reader, writer)
    finally:
        host_writer.close()
        await cancel_all([upload])


def _operators_proxy(url: URL) -> URL | None:
    """Return the proxy through which Gofer's own machine reaches `url`, or None if it has none."""
    proxies = urllib.request.getproxies_environment()
    address = proxies.get(url.scheme) or proxies.get("all")
    if not address or urllib.request.proxy_bypass(f"{url.raw_host}:{url.port}"):
        return None
    return URL(address if "://" in address else f"http://{address}")


def _onward_request(request: h11.Request, url: URL, upstream_proxy: URL | None) -> bytes:
    """Return the request as it is sent on. It names the host just as that was checked."""
    authority = f"{url.host_subcomponent}:{url.port}"
    headers = [header for header in request.headers if header[0] not in _REPLACED_HEADERS]
    if request.method == b"CONNECT":
        target = authority
        headers = [(b"host", authority.encode())]
    else:
        target = f"http://{authority}{url.raw_path_qs}" if upstream_proxy else url.raw_path_qs
        headers += [(b"host", str(url.host_port_subcomponent).encode()), (b"connection", b"close")]
    if upstream_proxy and upstream_proxy.user:
        account = f"{upstream_proxy.user}:{upstream_proxy.password or ''}"
        headers.append((b"proxy-authorization", b"Basic " + base64.b64encode(account.encode())))
    onward = h11.Request(method=request.method, target=target, headers=headers)
    return h11.Connection(h11.CLIENT).send(onward) or b""


async def _copy(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, most_bytes: float = math.inf
) -> None:
    """Copy up to `most_bytes`. If their sender finishes before that, tell the receiver so."""
    with suppress(OSError):
        while most_bytes > 0:
            chunk = await reader.read(int(min(_CHUNK_BYTES, most_bytes)))
            if not chunk:
                if writer.can_write_eof():
                    writer.write_eof()
                return
            most_bytes -= len(chunk)
            writer.write(chunk)
            await writer.drain()


def _reply(status: HTTPStatus, text: str) -> bytes:
    """Return the proxy's own reply."""
    body = f"{text}\n".encode()
    head = f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Length: {len(body)}\r\n"
    return f"{head}Content-Type: text/plain\r\nConnection: close\r\n\r\n".encode() + body
