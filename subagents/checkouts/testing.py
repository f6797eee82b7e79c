"""Running a repository's tests on one exact tree: in a fresh folder, sandboxed, with no token."""

import asyncio
import hashlib
import os
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import Literal

from subagents.base.concurrency import to_the_end
from subagents.base.errors import CHECK_HOME, GoferError
from subagents.base.files import remove_stale, remove_tree
from subagents.base.locks import locked
from subagents.base.process import run_process
from subagents.base.text import both_ends, one_line, shorten, strip_colours, with_newlines
from subagents.checkouts.lockfiles import decides_install
from subagents.checkouts.own_checkout import write_tree
from subagents.checkouts.repo_settings import settings_of, table_heading
from subagents.checkouts.sandbox import Sandbox, setup_failure, shell_environment
from subagents.checkouts.topic import TopicWork
from subagents.core.context import BaseContext
from subagents.secrets.files import redact_file
from subagents.store.checkouts import TestRunRow

# The same on every run, since what is installed remembers where it lies.
_TREE, _HOME = Path("/checkout"), "/home/gofer"
_NOT_FOUND = 127
_KEPT_BYTES, _SHOWN = 200_000, 12_000
# Else these would try the network for what `setup` has already fetched.
_OFFLINE = {"UV_OFFLINE": "1", "CARGO_NET_OFFLINE": "true", "npm_config_offline": "true"}
_CLAIM = re.compile(
    r"(?i)\b(?:\w*tests?|jest|suite|specs)(?: +\w+){0,3} +"
    r"(?:pass(?:e[sd]|ing)?|green|succeed(?:s|ed)?)(?= *(?:\W|$)(?<! )| +(?:now|locally|again|and"
    r"|on|in|with|after|without|too)\b)|\b(?:passes|passed)(?: \w+){0,3} tests\b|\b\d+ passed\b"
)
_NO_CLAIM = re.compile(r"(?i)n't|\b(?:not|never|until|unless|if|once|when|should|must|make)\b")


@dataclass(frozen=True)
class TestRun:
    status: Literal["passed", "failed", "not run"]
    # How it ended, or why it did not start.
    detail: str = ""
    output: str = ""

    def __str__(self) -> str:
        return f"Tests {self.status}: {self.detail}" if self.detail else f"Tests {self.status}"


def claims_passing(text: str) -> bool:
    """Whether a model's words say that tests pass."""
    sentences = re.split(r"[.!?]\s|\n", re.sub(r"[*_`:()]", "", text))
    return any(_CLAIM.search(one) and not _NO_CLAIM.search(one) for one in sentences)


@dataclass(frozen=True)
class TestedTree:
    context: BaseContext
    work: TopicWork
    tree: str

    async def result(self) -> TestRun:
        """What the last run on this very tree said. It runs nothing."""
        if not settings_of(self.context.settings, self.work.source).test:
            return TestRun("not run", "no test command is set")
        row = await self.context.database.read(lambda it: it.get(TestRunRow, self._key))
        return TestRun(**row.result) if row else TestRun("not run")

    async def run(self, sandbox: Sandbox, may_connect: Callable[[], Awaitable[bool]]) -> TestRun:
        """A pass is not repeated. `may_connect` is asked before `setup` runs on a fork's code."""
        context, source = self.context, self.work.source
        commands = settings_of(context.settings, source)
        if not commands.test:
            raise GoferError(
                f"{source.name} has no test command. Whoever runs Gofer can set test and setup "
                f"under {table_heading(source)} in gofer.toml; gofer doctor suggests them."
            )
        if (result := await self.result()).status == "passed":
            return result
        if await sandbox.problem():
            result = TestRun("not run", "there is no sandbox here; gofer doctor says why")
        else:
            result = await self._run_apart(sandbox, commands.setup, commands.test, may_connect)
        caller = context.caller
        row = TestRunRow(
            key=self._key, result=asdict(result), guild_id=caller.guild_id, user_id=caller.user_id
        )
        await context.database.write(lambda session: session.merge(row))
        return result

    @property
    def _key(self) -> str:
        commands = settings_of(self.context.settings, self.work.source)
        return self._digest(self.tree, commands.setup, commands.test)

    async def _run_apart(
        self,
        sandbox: Sandbox,
        setup: str | None,
        test: str,
        may_connect: Callable[[], Awaitable[bool]],
    ) -> TestRun:
        """On a copy of what was installed, so that no run leaves anything to the next."""
        area = self.context.settings.home / "checkouts"
        area.mkdir(parents=True, exist_ok=True)
        folder = Path(mkdtemp(dir=area))
        try:
            if setup:
                installed = await self._install(sandbox, setup, folder, may_connect)
                if isinstance(installed, TestRun):
                    return installed
                await self._copy(installed, folder / "run")
            return await self._execute(sandbox, test, self.tree, folder / "run", network=False)
        finally:
            await to_the_end(asyncio.to_thread(remove_tree, folder))

    async def _install(
        self,
        sandbox: Sandbox,
        setup: str,
        scratch: Path,
        may_connect: Callable[[], Awaitable[bool]],
    ) -> Path | TestRun:
        """Conversations share an install, so that one is made from code which none has edited."""
        work, settings = self.work, self.context.settings
        locks = await self._lockfiles(self.tree)
        is_shared = not work.topic.is_from_fork and locks == await self._lockfiles(work.topic.start)
        parent = settings.home / "installs" if is_shared else work.git.scratch / "installs"
        await asyncio.to_thread(remove_stale, parent, settings.checkout_days)
        (place := parent / self._digest(setup, locks)).mkdir(parents=True, exist_ok=True)
        os.utime(place)
        async with locked(place):
            if not (place / "done").exists():
                network = not work.topic.is_from_fork or await may_connect()
                tree, made = work.topic.start if is_shared else self.tree, scratch / "install"
                ran = await self._execute(sandbox, setup, tree, made, network=network)
                if ran.status != "passed":
                    why = "" if network else ", with no network since the code is from a fork"
                    return TestRun("not run", f"the setup failed{why}. {ran.detail}", ran.output)
                await work.git.git("read-tree", "--reset", "-u", await self._empty(), env=_in(made))
                await asyncio.to_thread(remove_tree, made / "tree/.git")
                made.rename(place / "done")
        return place / "done"

    async def _execute(
        self, sandbox: Sandbox, command: str, tree: str, folder: Path, *, network: bool
    ) -> TestRun:
        is_hidden = self.context.permissions.guard("read_file")
        prefix = self.work.source.prefix_in(self.context.settings.workspace)
        for part in ("tree", "home"):
            (folder / part).mkdir(parents=True, exist_ok=True)
        absent = await write_tree(
            self.work.git, tree, lambda it: is_hidden(prefix + it), _in(folder)
        )
        mounts, started, output = await self._mounts(tree, folder), time.monotonic(), bytearray()

        def keep(data: bytes) -> None:
            output.extend(data)
            del output[_KEPT_BYTES:-_KEPT_BYTES]

        timeout, named = self.context.settings.test_timeout, f"`{self.context.redact(command)}`"
        try:
            ended = await run_process(
                sandbox.command(command, mounts, _TREE, network=network),
                cwd=Path("/"),
                env=shell_environment() | (_proxies() if network else _OFFLINE),
                timeout=timeout,
                stdin=await sandbox.identity(),
                consume=keep,
            )
        except TimeoutError:
            detail = f"{named} was stopped after {timeout:g} s (GOFER_TEST_TIMEOUT)"
            return TestRun("failed", detail, await asyncio.to_thread(self._shown, output))
        if problem := setup_failure(ended.stderr):
            return TestRun("not run", problem)
        detail = f"{named} exited with {ended.code} after {time.monotonic() - started:.1f} s"
        detail += ", without the files that a rule hides" if self._hides_any else ""
        if ended.code == _NOT_FOUND:
            detail += "; a program outside /usr needs GOFER_SANDBOX_PATHS"
        elif ended.code and (secrets := [it for it in absent if not is_hidden(prefix + it)]):
            detail += f", without {shorten(one_line(', '.join(secrets)), 80)}"
        shown = await asyncio.to_thread(self._shown, output)
        return TestRun("failed" if ended.code else "passed", detail, shown)

    async def _mounts(self, tree: str, folder: Path) -> list[str]:
        """The options of bubblewrap that show the files, with a git folder of their own."""
        work = self.work
        mounts = ["--bind", f"{folder}/tree", str(_TREE), "--bind", f"{folder}/home", _HOME]
        mounts += ["--setenv", "HOME", _HOME, "--setenv", "GIT_CONFIG_GLOBAL", "/tmp/.gitconfig"]
        if self._hides_any:  # History has the hidden files too.
            return mounts
        commit = await work.git.commit_tree(tree, *work.topic.parents)
        await asyncio.to_thread(work.git.copy_to, folder / "tree")
        (folder / "tree/.git/HEAD").write_text(f"{commit}\n")
        (folder / "tree/.git/index").write_bytes((folder / "index").read_bytes())
        return mounts + work.git.borrowing(_TREE)

    async def _copy(self, source: Path, target: Path) -> None:
        command = ["cp", "-a", "--reflink=auto", str(source), str(target)]
        timeout = self.context.settings.test_timeout
        with suppress(TimeoutError):
            env = shell_environment()
            if not (await run_process(command, cwd=source, env=env, timeout=timeout)).code:
                return
        raise GoferError(f"What the setup installed could not be copied. {CHECK_HOME}")

    async def _lockfiles(self, tree: str) -> list[str]:
        entries = await self.work.git.names("ls-tree", "-rz", tree)
        return await asyncio.to_thread(
            lambda: [entry for entry in entries if decides_install(entry.partition("\t")[2])]
        )

    async def _empty(self) -> str:
        return (await self.work.git.git("mktree", stdin=b"")).text

    @property
    def _hides_any(self) -> bool:
        folder = self.work.source.folder_in(self.context.settings.workspace)
        return self.context.permissions.may_hide_below(folder)

    def _digest(self, *parts: object) -> str:
        hiding = sorted(map(str, self.context.permissions.hiding))
        whose = (self.context.caller.guild_id, self.work.source.key, hiding)
        return hashlib.sha256(ascii((whose, parts)).encode()).hexdigest()[:32]

    def _shown(self, output: bytearray) -> str:
        text = with_newlines(strip_colours(output.decode(errors="replace"))).rstrip()
        return both_ends(self.context.redact(redact_file("", text)), _SHOWN)


def _in(folder: Path) -> dict[str, str]:
    return {"GIT_WORK_TREE": f"{folder}/tree", "GIT_INDEX_FILE": f"{folder}/index"}


def _proxies() -> dict[str, str]:
    """Not one whose address holds a password."""
    named = (name for name in os.environ if re.fullmatch(r"(?i)(https?|all|no)_proxy", name))
    return {name: os.environ[name] for name in named if "@" not in os.environ[name]}
