"""What both kinds of sandbox stop, and what they must let work."""

import os
import socket
import subprocess
import sys
from shlex import quote

import psutil
import pytest

from subagents.sandbox.command import Mount, MountKind, SandboxError


def python(code):
    return f"/usr/bin/python3 -c {quote(code)}"


async def test_a_command_can_neither_read_nor_change_the_hosts_files(run, tmp_path):
    key = tmp_path / "key"
    key.write_text("private")
    key.chmod(0o600)
    attempts = ["cat", "chmod 644", "truncate -s0", "rm", "ln -t ."]
    ran = await run("; ".join(f"{attempt} {key}" for attempt in attempts) + "; cat key")

    assert "private" not in ran.output
    assert (key.read_text(), key.stat().st_mode & 0o777) == ("private", 0o600)


async def test_a_command_changes_the_modes_of_its_own_files(run):
    code = "import os; os.fchmod(os.open('b', os.O_CREAT), 0o604); os.chmod('a', 0o751)"
    ran = await run(f"touch a c && chmod 640 c && {python(code)} && stat -c %a a b c")
    assert ran.output.split() == ["751", "604", "640"]


async def test_what_is_hidden_or_read_only_in_a_writable_folder_stays_so(run, tmp_path):
    top = tmp_path / "top"
    for name in ("secret", "fixed", "free", "hidden/name", "open/file"):
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(f"was {name}\n")
    mounts = [
        Mount(MountKind.WRITABLE, top, top),
        Mount(MountKind.EMPTY_FILE, top / "secret"),
        Mount(MountKind.EMPTY_FOLDER, top / "hidden"),
        Mount(MountKind.READ_ONLY, top / "fixed", top / "fixed"),
    ]
    script = "mv secret fixed open; ln secret open/link; cat secret fixed open/*; ls hidden"
    ran = await run(f"cd {top}; {script}; echo new | tee fixed free open/new", mounts)

    assert "was fixed" in ran.output
    assert "was secret" not in ran.output
    assert "name" not in ran.output.split()
    contents = [(top / name).read_text() for name in ("secret", "fixed", "free", "open/new")]
    assert contents == ["was secret\n", "was fixed\n", "new\n", "new\n"]


async def test_another_process_keeps_its_variables_and_its_life(run):
    with subprocess.Popen(["sleep", "60"], env={"BOT_KEY": "private"}) as bot:
        limit = f"prlimit --pid {bot.pid} --nofile=1:1"
        ran = await run(f"cat /proc/{bot.pid}/environ /proc/*/environ; {limit}; kill -9 {bot.pid}")
        assert bot.poll() is None
        assert psutil.Process(bot.pid).rlimit(psutil.RLIMIT_NOFILE) != (1, 1)
        bot.kill()
    assert "private" not in ran.output


async def test_a_command_can_end_its_own_processes_and_leaves_none(run):
    name = f"600.{os.getpid()}"
    ran = await run(f"sleep 60 & kill $!; wait $!; echo $?; (setsid sleep {name} &)")
    assert ran.output.endswith("143")
    assert name not in str([each.info for each in psutil.process_iter(["cmdline"])])


async def test_a_command_reaches_its_own_servers_but_not_the_hosts(run, registry, tmp_path):
    code = """if True:
        import multiprocessing, socket
        server = socket.create_server(("127.0.0.1", 0))
        socket.create_connection(server.getsockname()).send(b"own")
        print(server.accept()[0].recv(3).decode())
        multiprocessing.Lock()
    """
    ran = await run(f"{python(code)}; curl -sm 0.3 {registry.url}")
    assert (ran.output, registry.requests) == ("own", [])


async def test_a_connection_that_slips_past_the_quick_refusal_still_gets_no_answer(run, registry):
    """A server of its own on another loopback address makes the port look like the command's."""
    code = f"""if True:
        from contextlib import suppress
        from socket import *
        own = create_server(("127.0.0.2", {registry.server_port}))
        client = socket()
        client.settimeout(0.3)
        with suppress(OSError):
            client.setsockopt(IPPROTO_TCP, 32, AF_INET.to_bytes(128, "little") + b"\\1" + bytes(87))
        print("tried", client.connect_ex({registry.server_address!r}) == 0)
    """
    assert (await run(python(code))).output == "tried False"


async def test_an_accepted_socket_cannot_be_turned_on_the_host(run, registry):
    code = f"""if True:
        import ctypes
        from socket import *
        own = create_server(("127.0.0.3", {registry.server_port}))
        client = create_connection(own.getsockname(), source_address=("127.0.0.2", 0))
        accepted = own.accept()[0]
        ctypes.CDLL(None).connect(accepted.fileno(), bytes(16), 16)
        accepted.settimeout(0.3)
        print("tried", accepted.connect_ex({registry.server_address!r}) == 0)
    """
    assert (await run(python(code))).output == "tried False"


async def test_sockets_behave_as_servers_and_their_tests_expect(run):
    code = """if True:
        import asyncio, errno, socket
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            address = probe.getsockname()
        print(errno.errorcode[socket.socket().connect_ex(address)])

        async def main():
            server = await asyncio.start_server(lambda _, writer: writer.write(b"hi"), *address)
            for _ in range(300):
                reader, writer = await asyncio.open_connection(*address)
                greeting = await reader.read(2)
                writer.close()
            print(greeting.decode())

        asyncio.run(main())
    """
    assert (await run(python(code))).output.split() == ["ECONNREFUSED", "hi"]


@pytest.mark.parametrize("family", [socket.AF_INET, socket.AF_UNIX])
async def test_no_datagram_reaches_the_host(run, tmp_path_factory, family):
    path = str(tmp_path_factory.mktemp("sockets") / "host")
    with socket.socket(family, socket.SOCK_DGRAM) as server:
        server.bind(path if family == socket.AF_UNIX else ("127.0.0.1", 0))
        server.setblocking(False)
        sending = f".sendto(b'out', {server.getsockname()!r})"
        for opening in (f"socket({family.value}, SOCK_DGRAM)", "socketpair(type=SOCK_DGRAM)[0]"):
            await run(python(f"from socket import *; {opening}{sending}"))
        with pytest.raises(BlockingIOError):
            server.recv(3)


@pytest.mark.parametrize(
    ("setting", "limit", "script"),
    [
        ("GOFER_TEST_PROCESSES", 20, "for i in $(seq 30); do sleep 60 & done; wait"),
        ("GOFER_TEST_DISK_MEGABYTES", 5, "head -c 20M /dev/zero > $TMPDIR/big; sleep 60"),
        (
            "GOFER_TEST_MEGABYTES",
            100,
            "for i in 1 2 3 4; do "
            + python("import time; held = b'x' * 40_000_000; time.sleep(60)")
            + " & done; wait",
        ),
    ],
    ids=["processes", "disk", "memory"],
)
async def test_a_limit_holds_for_all_processes_together(run, set_env, setting, limit, script):
    set_env(**{setting: limit})
    with pytest.raises(SandboxError, match=f"over {limit} .* Raise {setting}"):
        await run(script)


async def test_a_sanitizer_survives_the_limit_on_memory(run):
    ran = await run("echo 'int main() {}' > a.c && gcc -fsanitize=address a.c && ./a.out")
    assert (ran.code, ran.output) == (0, "")


async def test_services_start_empty_and_are_named_in_the_environment(run):
    redis = "exec 3<>/dev/tcp/127.0.0.1/$(cut -d: -f3 <<<${REDIS_URL%/0}); echo DBSIZE >&3"
    script = f"psql $DATABASE_URL -Atc 'select count(*) from pg_stat_user_tables'; {redis}"
    ran = await run(f"{script}; head -1 <&3", services=["postgres", "redis"])
    assert ran.output.split() == ["0", ":0"]


async def test_a_service_that_cannot_start_is_named(run, tmp_path, monkeypatch, set_env):
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/redis-server").write_text("#!/bin/sh\necho Out of luck; exit 1")
    (tmp_path / "tools/redis-server").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "tools"), prepend=":")
    set_env(GOFER_SANDBOX_PATHS=tmp_path / "tools")
    with pytest.raises(SandboxError, match="could not start the service redis: Out of luck"):
        await run("true", services=["redis"])


@pytest.mark.parametrize("each_sandbox", ["Landlock"], indirect=True)
async def test_before_linux_6_12_the_supervisor_keeps_signals_inside(run, tmp_path, monkeypatch):
    supervise = (
        "import runpy, sys, py_landlock, py_landlock.landlock as library; del sys.argv[1:4]; "
        "py_landlock.get_abi_version = library.get_abi_version = lambda: 3; "
        "runpy.run_module('subagents.sandbox.landlock.supervisor', run_name='__main__')"
    )
    old_python = tmp_path / "python"
    old_python.write_text(f'#!/bin/sh\nexec {sys.executable} -c {quote(supervise)} "$@"')
    old_python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(old_python))

    with subprocess.Popen(["sleep", "60"], start_new_session=True) as bot:
        outside = f"kill -9 {bot.pid}; kill -9 -- -{bot.pid}"
        ran = await run(f"{outside}; sleep 60 & kill $!; wait $!; echo $?")
        assert bot.poll() is None
        bot.kill()
    assert ran.output.count("No such process") == 2
    assert ran.output.endswith("143")
