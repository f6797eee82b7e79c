"""Work in someone's own checkout, made into commits elsewhere: its HEAD and index stay put."""

import asyncio
import os
from dataclasses import dataclass, field
from functools import partial

from subagents.base.errors import GoferError
from subagents.base.text import one_line, shorten
from subagents.checkouts.own_checkout import unfit_to_push
from subagents.checkouts.private_git import as_names
from subagents.checkouts.topic import Topic, TopicWork


@dataclass(kw_only=True)
class InPlaceTopic(Topic):
    # The files that the conversation has changed. With none, all uncommitted changes count.
    paths: list[str] = field(default_factory=list)
    # The checkout's commit and files as last read, and the branch's files, with others' work.
    head: str = ""
    seen: str = ""
    tree: str = ""


class InPlace(TopicWork):
    topic: InPlaceTopic

    async def snapshot(self) -> str:
        async with self._turn:
            topic, now = self.topic, await self._read()
            if not topic.is_pushed and (head := await self.source.commit("HEAD")) != topic.head:
                topic.head, topic.start, topic.parents, topic.tree = head, head, [head], now
            elif now != topic.seen:
                await self.put(*await self.git.carry(topic.seen, now, topic.tree))
            topic.seen = now
            return topic.tree

    async def put(self, tree: str, conflicts: list[str]) -> None:
        if conflicts:
            raise GoferError(
                f"That conflicts in {shorten(one_line(', '.join(conflicts)), 300)}, and Gofer does "
                f"not merge in your checkout. Have it work on {self.topic.branch} in its own."
            )
        self.topic.tree = tree

    async def find_base(self) -> str:
        """That is the checkout's branch if the forge has it, or else the default branch."""
        if not self.topic.is_pushed:
            await self.snapshot()
            branch = (await self.source.git("branch", "--show-current")).text
            is_there = branch and await self.origin.fetch(f"refs/heads/{branch}")
            self.topic.base = branch if is_there else await self.origin.default_branch()
        return await super().find_base()

    async def _leave_unpushed_start(self, tip: str) -> None:
        """Its owner's unpushed commits go as part of Gofer's, where they are shown and screened."""
        self.topic.parents = [(await self.git.git("merge-base", tip, self.topic.head)).text]

    async def _read(self) -> str:
        """With the checkout's own ignore rules and line endings, into Gofer's objects."""
        source, git_dir = await self.source.surveyed(), self.git.git_dir
        status = await source.git("status", "--porcelain", "-z", "--no-renames", "-uall")
        dirty = [entry[3:] for entry in os.fsdecode(status.stdout).split("\0")[:-1]]
        paths = {path for path in dirty if not self._is_hidden(path)}
        paths &= set(self.topic.paths or paths)
        self.left_out = await asyncio.to_thread(unfit_to_push, source.path, sorted(paths))
        env = {"GIT_INDEX_FILE": f"{git_dir}/index", "GIT_OBJECT_DIRECTORY": f"{git_dir}/objects"}
        git = partial(source.git, "-c", "core.splitIndex=false", env=env)
        await git("read-tree", await source.commit("HEAD"))
        listed = as_names(paths.difference(self.left_out))
        await git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=listed)
        return (await git("write-tree")).text
