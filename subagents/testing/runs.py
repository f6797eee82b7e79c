"""Running a repository's tests on one exact tree: in a fresh folder, sandboxed, with no token."""

import asyncio
import hashlib
import os
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from tempfile import mkdtemp
from typing import Self

from pydantic import TypeAdapter
from sqlalchemy.orm import Session

from subagents.base.concurrency import finish_even_if_cancelled
from subagents.base.errors import CHECK_HOME, GoferError, UsageError
from subagents.base.files import remove_stale, remove_tree
from subagents.base.locks import locked
from subagents.base.logs import clean_log
from subagents.base.process import run_process
from subagents.base.text import both_ends, listed
from subagents.checkouts.moved_files import guard_moved_files
from subagents.checkouts.own_checkout import write_tree
from subagents.checkouts.private_git import PrivateGit
from subagents.checkouts.repo_settings import settings_of, table_heading
from subagents.checkouts.topic import Topic, TopicWork
from subagents.core.context import BaseContext
from subagents.core.test_run import TestRun
from subagents.git.filtered_history import knows_of_any
from subagents.git.queries import empty_tree
from subagents.git.repository import Repository
from subagents.sandbox.bubblewrap import Sandbox, setup_failure, shell_environment
from subagents.secrets.files import redact_file
from subagents.secrets.redaction import is_secret_file
from subagents.settings.schema import RepoSettings, Settings
from subagents.store.base import now
from subagents.store.checkouts import TestRunRow
from subagents.testing.lockfiles import decides_install

# The same on every run, since what is installed remembers where it lies.
_TREE = Path("/checkout")
_HOME = "/home/gofer"
_SKIP = 125
_NOT_FOUND = 127
_KEPT_BYTES = 200_000
_SHOWN = 12_000
# Else these would try the network for what `setup` has already fetched.
_OFFLINE = {"UV_OFFLINE": "1", "CARGO_NET_OFFLINE": "true", "npm_config_offline": "true"}


@dataclass(frozen=True)
class TestTally:
    """All that the runs on one tree have said."""

    passes: int = 0
    failures: int = 0
    # `setup` failed, or the tests exited with 125, as they do for `git bisect run`.
    skips: int = 0
    # The latest that did not pass.
    worst: TestRun | None = None

    @property
    def runs(self) -> int:
        return self.passes + self.failures

    @property
    def is_skipped(self) -> bool:
        return bool(self.skips and not self.runs)

    @property
    def is_flaky(self) -> bool:
        return bool(self.passes and self.failures)

    def plus(self, run: TestRun) -> Self:
        if run.status == "passed":
            return replace(self, passes=self.passes + 1)
        if run.status == "not run" or run.code == _SKIP:
            return replace(self, skips=self.skips + 1, worst=run)
        return replace(self, failures=self.failures + 1, worst=run)


_TALLY = TypeAdapter(TestTally)


def commands_for(settings: Settings, repository: Repository, test: str | None) -> RepoSettings:
    """The operator's, with `test` in place of theirs if it is given."""
    commands = settings_of(settings, repository)
    test = (test or "").strip() or commands.test
    if not test:
        raise UsageError(
            f"{repository.name} has no test command. Whoever runs Gofer can set test and setup "
            f"under {table_heading(repository)} in gofer.toml; gofer doctor suggests them. "
            "In the terminal, --run gives one too."
        )
    return replace(commands, test=test)


@dataclass(frozen=True)
class TestedTree:
    context: BaseContext
    git: PrivateGit
    topic: Topic
    tree: str
    commands: RepoSettings
    # For a tree that nobody has edited here. `setup` may have changed, or may build it.
    repeats_setup: bool = False
    # By the parents of the work, whether its history has a file that a rule hides.
    _hiding: dict[tuple[str, ...], bool] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, context: BaseContext, work: TopicWork, tree: str) -> Self:
        return cls(context, work.git, work.topic, tree, settings_of(context.settings, work.source))

    async def result(self) -> TestRun:
        """What the last run on this very tree said. It runs nothing."""
        if not self.commands.test:
            return TestRun("not run", "no test command is set")
        row = await self.context.database.read(lambda it: it.get(TestRunRow, self._key))
        return TestRun(**row.result) if row else TestRun("not run")

    async def tally(self) -> TestTally:
        """Of earlier runs. It runs nothing."""
        return await self.context.database.read(
            lambda session: self._tally_in(session.get(TestRunRow, self._key))
        )

    async def lacks_changes_since(self, commit: str) -> bool:
        """Whether it brings files that no run has: secret, hidden, a submodule's or in Git LFS."""
        is_hidden = self.context.permissions.guard("read_file")
        prefix = self.git.prefix_in(self.context.settings.workspace)
        compare = ("diff-tree", "-r", "-z", "--diff-filter=d", commit, self.tree)
        words = iter(await self.git.names(*compare))
        return any(
            facts.split()[1] == "160000" or is_secret_file(path) or is_hidden(prefix + path)
            for facts, path in zip(words, words, strict=True)
        ) or bool(await self.git.names(*compare, "-G^oid sha256:[0-9a-f]{64}$"))

    async def run(self, sandbox: Sandbox, may_connect: Callable[[], Awaitable[bool]]) -> TestRun:
        """`may_connect` is asked before `setup` runs on a fork's code."""
        context = self.context
        caller = self.context.caller
        if await sandbox.problem():
            result = TestRun("not run", "there is no sandbox here; gofer doctor says why")
        else:
            result = await self._run_apart(sandbox, may_connect)

        def record(session: Session) -> None:
            tally = self._tally_in(session.get(TestRunRow, self._key))
            # A missing program, a busy machine or a registry that is down says nothing of the tree.
            if result.status != "not run" and result.code not in (None, _NOT_FOUND):
                tally = tally.plus(result)
            owner = {"guild_id": caller.guild_id, "user_id": caller.user_id, "created_at": now()}
            session.merge(
                TestRunRow(key=self._key, result=asdict(result), tally=asdict(tally), **owner)
            )

        await context.database.write(record)
        return result

    @property
    def _key(self) -> str:
        setup = self.commands.setup
        test = self.commands.test
        return self._digest(self.tree, setup, test, *["anew"] * bool(setup and self.repeats_setup))

    def _tally_in(self, row: TestRunRow | None) -> TestTally:
        """The machine and the date have a part in it, so it lasts only as a cached answer does."""
        if not (row and row.tally and self.context.use_cache):
            return TestTally()
        tally = _TALLY.validate_python(row.tally)
        hours = self.context.settings.cache_hours
        is_old = (now() - row.created_at).total_seconds() > hours * 3600
        return TestTally() if tally.is_flaky or is_old else tally

    async def _run_apart(
        self, sandbox: Sandbox, may_connect: Callable[[], Awaitable[bool]]
    ) -> TestRun:
        """On a copy of what was installed, so that no run leaves anything to the next."""
        area = self.context.settings.home / "checkouts"
        setup = self.commands.setup
        area.mkdir(parents=True, exist_ok=True)
        folder = Path(mkdtemp(dir=area))
        try:
            steps = [(self.commands.test or "", False)]
            if setup:
                installed = await self._install(sandbox, setup, folder, may_connect)
                if isinstance(installed, TestRun):
                    return installed
                # Of another commit's tree, what `setup` built would stand in for this one's files.
                kept = "home" if self.repeats_setup else ""
                (folder / "run" / kept).parent.mkdir(exist_ok=True)
                await self._copy(installed / kept, folder / "run" / kept)
                if self.repeats_setup:
                    steps.insert(0, (setup, not self.topic.is_from_fork or await may_connect()))
            async with sandbox.test_slots:
                mounts, absent = await self._lay_out(self.tree, folder / "run")
                for step in steps:
                    ran = await self._execute(sandbox, *step, mounts, absent)
                    if step is not steps[-1] and ran.status != "passed":
                        return _failed_setup(ran, network=step[1])
            return ran
        finally:
            await finish_even_if_cancelled(asyncio.to_thread(remove_tree, folder))

    async def _install(
        self,
        sandbox: Sandbox,
        setup: str,
        scratch: Path,
        may_connect: Callable[[], Awaitable[bool]],
    ) -> Path | TestRun:
        """Conversations share an install, so that one is made from code which none has edited."""
        topic = self.topic
        settings = self.context.settings
        locks = await self._lockfiles(self.tree)
        is_shared = not topic.is_from_fork and locks == await self._lockfiles(topic.start)
        parent = settings.home / "installs" if is_shared else self.git.scratch / "installs"
        await asyncio.to_thread(remove_stale, parent, settings.checkout_days)
        place = parent / self._digest(setup, locks)
        place.mkdir(parents=True, exist_ok=True)
        os.utime(place)
        async with locked(place):
            if not (place / "done").exists():
                network = not topic.is_from_fork or await may_connect()
                tree = topic.start if is_shared else self.tree
                made = scratch / "install"
                async with sandbox.test_slots:
                    laid_out = await self._lay_out(tree, made)
                    ran = await self._execute(sandbox, setup, network, *laid_out)
                if ran.status != "passed":
                    return _failed_setup(ran, network=network)
                await self.git.git("read-tree", "--reset", "-u", await self._empty(), env=_in(made))
                await asyncio.to_thread(remove_tree, made / "tree/.git")
                made.rename(place / "done")
        return place / "done"

    async def _lay_out(self, tree: str, folder: Path) -> tuple[list[str], list[str]]:
        """Gives the options of bubblewrap that show the files, and the secret ones left out."""
        for commit in self.topic.parents:
            await guard_moved_files(self.context, self.git, commit, self.git.source)
        is_hidden = self.context.permissions.guard("read_file")
        prefix = self.git.prefix_in(self.context.settings.workspace)
        for part in ("tree", "home"):
            (folder / part).mkdir(parents=True, exist_ok=True)
        absent = await write_tree(self.git, tree, lambda it: is_hidden(prefix + it), _in(folder))
        return await self._mounts(tree, folder), [it for it in absent if not is_hidden(prefix + it)]

    async def _execute(
        self, sandbox: Sandbox, command: str, network: bool, mounts: list[str], absent: list[str]
    ) -> TestRun:
        settings = self.context.settings
        started = time.monotonic()
        output = bytearray()
        # Not the address space, of which Node, Go and the JVM reserve far more than they use.
        script = f"ulimit -d {int(settings.test_megabytes * 1000)} 2>/dev/null; {command}"

        def keep(data: bytes) -> None:
            output.extend(data)
            del output[_KEPT_BYTES:-_KEPT_BYTES]

        timeout = settings.test_timeout
        named = f"`{self.context.redact(command)}`"
        try:
            ended = await run_process(
                ["nice", *sandbox.command(script, mounts, _TREE, network=network)],
                cwd=Path("/"),
                env=shell_environment() | (_proxies() if network else _OFFLINE),
                timeout=timeout,
                stdin=await sandbox.identity(),
                consume=keep,
            )
        except TimeoutError:
            detail = f"{named} was stopped after {timeout:g} s (GOFER_TEST_TIMEOUT)"
            return TestRun("failed", detail, await asyncio.to_thread(self._shown, output))
        problem = setup_failure(ended.stderr)
        if problem:
            return TestRun("not run", problem)
        detail = f"{named} exited with {ended.code} after {time.monotonic() - started:.1f} s"
        detail += ", without the files that a rule hides" if await self._hides_any() else ""
        if ended.code == _NOT_FOUND:
            detail += "; a program outside /usr needs GOFER_SANDBOX_PATHS"
        elif ended.code and absent:
            detail += f", without {listed(absent, 80)}"
        shown = await asyncio.to_thread(self._shown, output)
        return TestRun("failed" if ended.code else "passed", detail, shown, ended.code)

    async def _mounts(self, tree: str, folder: Path) -> list[str]:
        """With a git folder of their own."""
        mounts = ["--bind", f"{folder}/tree", str(_TREE), "--bind", f"{folder}/home", _HOME]
        mounts += ["--setenv", "HOME", _HOME, "--setenv", "GIT_CONFIG_GLOBAL", "/tmp/.gitconfig"]
        if await self._hides_any():  # History has the hidden files too.
            return mounts
        commit, *others = self.topic.parents
        if others or not (self.repeats_setup and tree == self.tree):
            commit = await self.git.commit_tree(tree, commit, *others)
        await asyncio.to_thread(self.git.copy_to, folder / "tree")
        (folder / "tree/.git/HEAD").write_text(f"{commit}\n")
        (folder / "tree/.git/index").write_bytes((folder / "index").read_bytes())
        return mounts + self.git.borrowing(_TREE)

    async def _copy(self, source: Path, target: Path) -> None:
        command = ["cp", "-a", "--reflink=auto", str(source), str(target)]
        timeout = self.context.settings.test_timeout
        with suppress(TimeoutError):
            env = shell_environment()
            if not (await run_process(command, cwd=source, env=env, timeout=timeout)).code:
                return
        raise GoferError(f"What the setup installed could not be copied. {CHECK_HOME}")

    async def _lockfiles(self, tree: str) -> list[str]:
        entries = await self.git.names("ls-tree", "-rz", tree)
        return await asyncio.to_thread(
            lambda: [entry for entry in entries if decides_install(entry.partition("\t")[2])]
        )

    async def _empty(self) -> str:
        return await empty_tree(self.git.git)

    async def _hides_any(self) -> bool:
        """Finding that out walks the whole history, so the steps of a run share the answer."""
        parents = tuple(self.topic.parents)
        if parents not in self._hiding:
            self._hiding[parents] = await self._history_has_hidden_file()
        return self._hiding[parents]

    async def _history_has_hidden_file(self) -> bool:
        permissions = self.context.permissions
        workspace = self.context.settings.workspace
        if not permissions.may_hide_below(self.git.folder_in(workspace)):
            return False
        is_hidden = permissions.guard("read_file")
        prefix = self.git.prefix_in(workspace)
        for repository in (self.git.source, self.git):
            if await knows_of_any(lambda path: is_hidden(prefix + path), repository):
                return True
        return False

    def _digest(self, *parts: object) -> str:
        hiding = sorted(map(str, self.context.permissions.hiding))
        whose = (self.context.caller.guild_id, self.git.source.key, hiding)
        return hashlib.sha256(ascii((whose, parts)).encode()).hexdigest()[:32]

    def _shown(self, output: bytearray) -> str:
        text = clean_log(output.decode(errors="replace")).rstrip()
        return both_ends(self.context.redact(redact_file("", text)), _SHOWN)


async def last_test_run(context: BaseContext, work: TopicWork, tree: str) -> TestRun:
    """Return what the last run of the tests on `tree` said. This runs nothing."""
    return await TestedTree.of(context, work, tree).result()


def _failed_setup(ran: TestRun, *, network: bool) -> TestRun:
    why = "" if network else ", with no network since the code is from a fork"
    return TestRun("not run", f"the setup failed{why}. {ran.detail}", ran.output)


def _in(folder: Path) -> dict[str, str]:
    return {"GIT_WORK_TREE": f"{folder}/tree", "GIT_INDEX_FILE": f"{folder}/index"}


def _proxies() -> dict[str, str]:
    """Not one whose address holds a password."""
    named = (name for name in os.environ if re.fullmatch(r"(?i)(https?|all|no)_proxy", name))
    return {name: os.environ[name] for name in named if "@" not in os.environ[name]}
