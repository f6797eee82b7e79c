"""The longest that the event loop is held, for each road into Gofer and each shape of input.

Arguments, all optional: a pattern for the roads, one for the shapes, and the share of each limit.
"""

import asyncio
import gc
import os
import re
import sys
import tempfile
import time
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from bot.discord.reading.inputs import MAX_ATTACHMENT_BYTES
from bot.discord.serving import keep_loop_responsive
from subagents.base.errors import GitError
from subagents.conversations.message import LONGEST_MESSAGE, Message
from subagents.core.caller import Caller
from subagents.errands import code_review, explain, git_commit_msg, summarize
from subagents.forges.connection import MAX_LOG_BYTES
from subagents.inputs.diffs.from_git import MAX_DIFF_BYTES
from subagents.inputs.diffs.given import diff_request_fields
from subagents.inputs.material import MAX_BYTES, from_bytes
from subagents.tools.document import MAX_FILE_BYTES
from subagents.tools.shell.running import MAX_OUTPUT_BYTES
from tests.support.agents import take_turn
from tests.support.chat import all_done, mention
from tests.support.forge import Forge
from tests.support.mirrors import mirror_of
from tests.support.model_server import ModelServer
from tests.support.reading import EXPLAINED, SHOP, TRACEBACK, noise
from tests.support.repos import Repo
from tests.support.team import running_team, until
from tests.support.tools import Person, run_with

PATCH = "diff --git a/a.py b/a.py\n--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n-a\n+b\n"
SHAPES = {
    "ordinary log": noise(1000).encode(),
    "one line": b"the error count is low ",
    "one word": b"a",
    "spaces": b" ",
    "newlines": b"\n",
    "tiny lines": b"ab\n",
    "colours": b"\x1b[31ma\x1b[0m",
    "stamped": b"2026-03-01T10:00:00.0000000Z ^[[31mbuilt^[[0m a\n",
    "progress bars": b" 45%|####      | 4/9 [00:01<00:02]\r1/9 KB   \n",
    "CR": b"ab\r",
    "CRLF": b"\r\n",
    "non-ASCII": "İşlem ошибка 漢字 ".encode(),
    # Python then keeps four bytes for every character.
    "emoji": f"{noise(1000)}🚀\n".encode(),
    "UTF-16": "\ufeffan ordinary line\r\n".encode("utf-16-le"),
    "error words": b"error: failed, cannot abort\n",
    "minified JSON": b'{"id":1,"error":null,"tags":["a","b"]},',
    "tracebacks": TRACEBACK.encode(),
    "A=b": b"A=b\n",
    "patch headers": PATCH.encode(),
}
ANSWER = EXPLAINED | {"summary": "Fine.", "findings": [], "type": "fix", "subject": "round up"}
ANSWER |= {"scope": "", "body": ""}
LOG, EDIT = "api/a.log", {"old": "THE END", "new": "END"}
HANDLERS = ("CommandTree-invoker", "discord.py: on_interaction")
BUDGETS = ("DAILY", "MONTHLY", "USER_DAILY", "USER_MONTHLY")
# Git compares whole files in memory, so the largest diff is made of files of this size.
DIFFED_FILE_BYTES = 4_000_000


def filled(unit, size):
    """With words at the end, since white space alone is declined early."""
    end = "THE END".encode("utf-16-le" if b"\0" in unit else "utf-8")
    return unit * ((size - len(end)) // len(unit)) + end


class Roads:
    """Each road makes its input, and gives the work to be measured."""

    def __init__(self, team, context, server, forge, hosted, repo):
        self.team, self.context, self.server = team, context, server
        self.forge, self.hosted, self.repo = forge, hosted, repo

    def all(self):
        return {
            "explain": (MAX_BYTES, self.explain),
            "summarize": (MAX_BYTES, self.summarize),
            "summarize --thorough": (MAX_BYTES, partial(self.summarize, thorough=True)),
            "review": (MAX_BYTES, self.review),
            "review --thorough": (MAX_BYTES, partial(self.review, thorough=True)),
            "commit-msg": (MAX_BYTES - len(PATCH) * 2, self.commit_message),
            "commit-msg --thorough": (
                MAX_BYTES - len(PATCH) * 2,
                partial(self.commit_message, thorough=True),
            ),
            "env diff": (999_000, self.env),
            "chat attachment": (MAX_BYTES, self.attachment),
            "job log": (MAX_LOG_BYTES, self.job_log),
            "read_file": (MAX_FILE_BYTES, partial(self.tool, "read_file", path=LOG)),
            "edit_file": (MAX_FILE_BYTES, partial(self.tool, "edit_file", path=LOG, **EDIT)),
            "write_file": (MAX_FILE_BYTES, partial(self.tool, "write_file", path=LOG, content="")),
            "bash": (MAX_OUTPUT_BYTES, partial(self.tool, "bash", command=f"cat {LOG}")),
            "untracked": (MAX_BYTES, self.untracked),
            "git diff": (MAX_DIFF_BYTES, self.git_diff),
            "/explain": (MAX_ATTACHMENT_BYTES, partial(self.slash, "explain")),
            "/summarize": (MAX_ATTACHMENT_BYTES, partial(self.slash, "summarize")),
            "/review": (MAX_ATTACHMENT_BYTES, partial(self.slash, "review", text="a = 1")),
            "/review, kept": (3_999_000, partial(self.slash, "review")),
            "message and reply": (LONGEST_MESSAGE, self.message),
            "reply in Discord": (LONGEST_MESSAGE, self.reply),
        }

    def given(self, data, use):
        async def work():
            await use(await asyncio.to_thread(from_bytes, "a.log", data))

        return work

    def errand(self, module, data, request):
        return self.given(data, lambda given: module.ERRAND.run(self.context, request(given)))

    def explain(self, unit, size):
        return self.errand(explain, filled(unit, size), lambda it: explain.ExplainRequest(it.text))

    def summarize(self, unit, size, **options):
        request = partial(summarize.SummaryRequest, **options)
        return self.errand(summarize, filled(unit, size), lambda it: request(it.text))

    def review(self, unit, size, **options):
        request = partial(code_review.ReviewRequest, **options)
        return self.errand(
            code_review, filled(unit, size), lambda it: request(**diff_request_fields([it]))
        )

    def commit_message(self, unit, size, **options):
        data = PATCH.encode("utf-16" if b"\0" in unit else "utf-8") + filled(unit, size)
        request = partial(git_commit_msg.CommitRequest, **options)
        return self.errand(git_commit_msg, data, lambda it: request(**diff_request_fields([it])))

    def attachment(self, unit, size):
        return self.given(filled(unit, size), lambda it: self.say(Message("Why?", (it,))))

    async def say(self, message):
        answer = await take_turn(self.context, os.urandom(4).hex(), message)
        assert answer.status == "success", answer.error

    def job_log(self, unit, size):
        self.hosted.logs.clear()
        run = self.hosted.run("main", {"unit": "failure"})
        self.hosted.logs[self.hosted.jobs[-1]["id"]] = filled(unit, size)
        request = explain.ExplainRequest(f"{self.forge.url}/acme/ci/actions/runs/{run}")
        return partial(explain.ERRAND.run, self.context, request)

    def tool(self, name, unit, size, **arguments):
        self.repo.write({"a.log": filled(unit, size)})

        async def work():
            async with run_with(self.context, approver=Person()) as agent:
                await agent.ok(name, **arguments)

        return work

    def untracked(self, unit, size):
        self.repo.write({"a.log": filled(unit, size)})
        return partial(code_review.ERRAND.run, self.context, code_review.ReviewRequest(repo="api"))

    def git_diff(self, unit, size):
        data = filled(unit, min(size // 4, DIFFED_FILE_BYTES))
        blob = self.repo.git("hash-object", "-w", "--stdin", stdin=data)
        files = range(size // (len(data) + data.count(b"\n") + 1000))
        entries = "".join(f"100644 {blob}\t{n}.log\n" for n in files)
        self.repo.git("update-index", "--index-info", stdin=entries.encode())
        request = git_commit_msg.CommitRequest(repo="api")
        return partial(git_commit_msg.ERRAND.run, self.context, request)

    def env(self, unit, size):
        self.repo.write({".env": filled(unit, size)})
        self.repo.git("add", "-f", ".env")
        request = code_review.ReviewRequest(repo="api", thorough=True)
        return partial(code_review.ERRAND.run, self.context, request)

    def slash(self, command, unit, size, **options):
        member, file = self.team.member, ("a.log", filled(unit, size))

        async def work():
            slash = member.slash(self.team.channel, command, file=file, **options)
            reply = (await self.settled(slash)).response
            assert "Read " in reply.content, reply.content
            for row in reply.components:
                await self.settled(member.click(reply, custom_id=row["components"][0]["custom_id"]))

        return work

    async def settled(self, action):
        with self.team.without_waiting():
            result = await action
        # SimCord's own waiting holds the loop while much is under way, so it comes afterwards.
        await until(
            lambda: not any(task.get_name() in HANDLERS for task in asyncio.all_tasks()), 600
        )
        # In short spells: SimCord waits for every timer that would fire within one.
        while True:
            with suppress(TimeoutError):
                await self.team.env.settle(timeout=5)
                return result

    def message(self, unit, size):
        self.server.will(text := from_bytes("", filled(unit, size)).text[:size])
        return partial(self.say, text)

    def reply(self, unit, size):
        self.server.will(filled(unit, size).decode())

        async def work():
            await self.settled(mention(self.team, "Tell me everything."))
            await all_done(self.team)

        return work


async def longest_gap(work):
    """By the clock, and in this process's CPU time, which a busy machine does not stretch."""
    task, gap, cpu = asyncio.create_task(work()), 0, 0
    while not task.done():
        started, used = time.perf_counter(), time.process_time()
        await asyncio.sleep(0.001)
        gap, cpu = max(gap, time.perf_counter() - started), max(cpu, time.process_time() - used)
    with suppress(GitError):  # The slowest shapes of a diff end at git's time limit.
        await task
    return gap, cpu


def model(request):
    return "Fine." if "task" in request.tools or not request.tools else ANSWER


async def measure(folder, road_pattern="", shape_pattern="", share="1"):
    async with AsyncExitStack() as stack:
        server = stack.enter_context(ModelServer())
        forge = stack.enter_context(Forge(folder / "forge"))
        places = {"GOFER_WORKSPACE": f"{folder}/workspace", "GOFER_HOME": f"{folder}/home"}
        budgets = {f"GOFER_{name}_BUDGET": 1e4 for name in BUDGETS}
        settings = places | budgets | server.settings("anthropic") | forge.settings()
        os.environ.update({name: str(value) for name, value in settings.items()})
        os.environ["GOFER_RUNS_PER_MINUTE"] = "1000"
        repo, hosted = Repo.create(folder / "workspace/api", SHOP), forge.host("acme/ci")
        team = await stack.enter_async_context(running_team())
        await keep_loop_responsive()
        server.handler = model
        await mirror_of(team.bot.engine, "acme/ci")
        context = await team.bot.engine.context(Caller(user_id="1", name="member"))
        roads = Roads(team, replace(context, use_cache=False), server, forge, hosted, repo)
        await roads.explain(TRACEBACK.encode(), 1000)()
        await roads.say("Load what the first turn needs.")

        print("| Road | Shape | Longest gap | In CPU time | Whole run |\n|---|---|--:|--:|--:|")
        for road, (limit, prepare) in roads.all().items():
            for shape, unit in SHAPES.items():
                if re.search(road_pattern, road) and re.search(shape_pattern, shape):
                    work, started = prepare(unit, int(limit * float(share))), time.perf_counter()
                    seconds = *await longest_gap(work), time.perf_counter() - started
                    print(f"| {road} | {shape} |", *(f"{s:.3f} s |" for s in seconds), flush=True)
                    server.requests.clear()
                    repo.git("read-tree", "HEAD")
                    repo.git("clean", "-fq")


if __name__ == "__main__":
    gc.set_threshold(50_000)  # As the `gofer` command does.
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(measure(Path(temporary), *sys.argv[1:]))
