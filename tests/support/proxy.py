"""A loopback proxy that speaks SOCKS5 and HTTP, and leads every connection to one port."""

import asyncio
from contextlib import asynccontextmanager, suppress


@asynccontextmanager
async def proxy_to(port):
    """Gives its own `host:port`, and the list of the hosts that it is asked for."""
    asked, open_ends = [], []

    async def serve(reader, writer):
        opening = await reader.read(4096)
        if opening[0] == 5:
            writer.write(b"\x05\x00")
            asked.append((await reader.read(4096))[5:-2].decode("latin-1"))
            writer.write(b"\x05\x00\x00\x01" + bytes(6))
            opening = b""
        elif opening.startswith(b"CONNECT"):
            asked.append(opening.split()[1].decode())
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            opening = b""
        else:
            asked.append(opening.split()[1].split(b"/")[2].decode())
        from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
        open_ends.extend([writer, to_server])
        to_server.write(opening)
        await asyncio.gather(_copy(reader, to_server), _copy(from_server, writer))

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        try:
            yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", asked
        finally:
            for end in open_ends:
                end.close()


async def _copy(reader, writer):
    with suppress(ConnectionError):
        while piece := await reader.read(65_536):
            writer.write(piece)
    writer.close()
