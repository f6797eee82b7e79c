"""The database servers that a command can ask for: the host's own programs, started empty."""

import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from shlex import quote

from subagents.sandbox.command import SandboxError

# These distributions keep Postgres's programs off the PATH: Debian, and those that use its RPMs.
_POSTGRES_FOLDERS = ("usr/lib/postgresql/*/bin/initdb", "usr/pgsql-*/bin/initdb")
# The server needs no socket file and nothing in /dev/shm, and its data need not survive a crash.
# Tests cannot restart it, so what only a restart would switch on is on from the start.
_POSTGRES_OPTIONS = (
    "-h 127.0.0.1 -k '' -F -c dynamic_shared_memory_type=mmap"
    " -c wal_level=logical -c max_prepared_transactions=10"
)
SERVICE_FAILURE = "Gofer could not start the service"
USUAL_PORTS = {"postgres": 5432, "redis": 6379}


@dataclass(frozen=True)
class Service:
    """A server's shell commands, which run inside the sandbox, and how a client finds it."""

    name: str
    # This returns once the server takes connections.
    start: str
    stop: str
    variables: dict[str, str]


def service_named(name: str, port: int) -> Service:
    """Return a server that will listen on `port`. Raise SandboxError if it is not installed."""
    makers: dict[str, Callable[[int], Service]] = {"postgres": _postgres, "redis": _redis}
    return makers[name](port)


def is_installed(name: str) -> bool:
    """Return whether this machine has the programs of the service `name`."""
    try:
        service_named(name, USUAL_PORTS[name])
    except SandboxError:
        return False
    return True


def start_script(service: Service) -> str:
    """Return the shell lines that start a server, or else report its last words and exit."""
    log = f'"$TMPDIR/{service.name}.log"'
    complaint = f"{SERVICE_FAILURE} {service.name}:"
    return (
        f"{{ {service.start}; }} </dev/null >>{log} 2>&1 || "
        f'{{ echo "{complaint}" $(tail -n 3 {log}) >&2; exit 1; }}'
    )


def _postgres(port: int) -> Service:
    programs = quote(str(_find_initdb().parent))
    data = '"$TMPDIR/postgres"'
    variables = {
        "DATABASE_URL": f"postgresql://postgres@127.0.0.1:{port}/test",
        "PGHOST": "127.0.0.1",
        "PGPORT": str(port),
        "PGUSER": "postgres",
        "PGDATABASE": "test",
    }
    steps = [
        f"{programs}/initdb -D {data} -U postgres -A trust -E UTF8 --no-locale --no-sync",
        f'{programs}/pg_ctl -D {data} -o "{_POSTGRES_OPTIONS} -p {port}" --wait start',
        f"{programs}/createdb -h 127.0.0.1 -p {port} -U postgres test",
    ]
    stop = f"{programs}/pg_ctl -D {data} -m immediate stop"
    return Service("postgres", " && ".join(steps), stop, variables)


def _find_initdb() -> Path:
    """Return the real path of the `initdb` on the PATH, or else of the newest that is installed."""
    on_path = shutil.which("initdb")
    if on_path:
        return Path(on_path).resolve()
    installed = [path for pattern in _POSTGRES_FOLDERS for path in Path("/").glob(pattern)]
    if not installed:
        raise SandboxError(
            "The service postgres needs Postgres on Gofer's machine. Install it, and put its "
            "initdb on the PATH."
        )
    return max(installed, key=lambda path: [int(part) for part in re.findall(r"\d+", str(path))])


def _redis(port: int) -> Service:
    server = shutil.which("redis-server") or shutil.which("valkey-server")
    if not server:
        raise SandboxError(
            "The service redis needs redis-server or valkey-server on Gofer's machine. Install one."
        )
    options = f'--bind 127.0.0.1 --port {port} --save "" --dir "$TMPDIR"'
    # Redis has no option to wait, so this tries its port for as long as its process lives.
    start = (
        f"{quote(server)} {options} & redis=$!; "
        f"until (: >/dev/tcp/127.0.0.1/{port}) 2>/dev/null || ! kill -0 $redis; "
        "do sleep 0.01; done; kill -0 $redis"
    )
    return Service("redis", start, "kill $redis", {"REDIS_URL": f"redis://127.0.0.1:{port}/0"})
