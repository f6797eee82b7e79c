"""Work in someone's own checkout, made into commits elsewhere: its HEAD and index stay put."""

from dataclasses import dataclass, field
from functools import partial

from subagents.base.errors import GoferError
from subagents.base.text import one_line, shorten
from subagents.checkouts.owners_git import (
    changed_paths,
    former_filters,
    read_uncommitted,
    require_fit_commits,
    staged_with_doubtful_filter,
    unseen_by_git,
)
from subagents.checkouts.staging import Staging
from subagents.checkouts.topic import Topic, TopicWork
from subagents.git.command import Git
from subagents.git.queries import require_merge_base, write_index_tree
from subagents.git.raw_diff import REGULAR


@dataclass(kw_only=True)
class InPlaceTopic(Topic):
    # The files that the conversation has changed. With none, all uncommitted changes count.
    paths: list[str] = field(default_factory=list)
    takes_all: bool = False
    # The checkout's branch, commit and files as last read, and the topic's, with others' work.
    on: str = ""
    head: str = ""
    seen: str = ""
    tree: str = ""


class InPlace(TopicWork):
    topic: InPlaceTopic

    async def snapshot(self) -> str:
        async with self._turn:
            topic = self.topic
            now = await self._read()
            was_on = topic.on
            topic.on = await self.source.current_branch()
            if not topic.is_pushed and (head := await self.source.commit("HEAD")) != topic.head:
                topic.head = head
                topic.start = head
                topic.parents = [head]
                topic.tree = now
            elif now != topic.seen and (was_on == topic.on or not topic.is_pushed):
                await self.put(*await self.git.carry(topic.seen, now, topic.tree))
            topic.seen = now
            return topic.tree

    async def tree_to_test(self) -> str:
        """All that is there, since the change may need its owner's other work."""
        await self.snapshot()
        async with self._turn:
            return await self._read(everything=True)

    async def pass_over_cleanups(self) -> None:
        """After a push, its owner may pull, or throw the edits away. That is no change to push."""
        topic = self.topic
        if topic.is_pushed:
            git = await self._at_head()
            edited = (await changed_paths(self.source)).intersection(topic.paths)
            if edited:
                await git("reset", "-q", topic.seen, "--", *(f":(literal){it}" for it in edited))
            topic.seen = await write_index_tree(git)

    async def moved(self) -> None:
        topic = self.topic
        topic.takes_all |= not topic.paths
        if topic.takes_all:
            changed = await changed_paths(self.source)
            topic.paths = sorted({*topic.paths, *filter(self._is_open, changed)})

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
            await self.origin.fetch_checkout()
            branch = self.topic.on
            is_there = branch and await self.origin.fetch(f"refs/heads/{branch}")
            self.topic.base = branch if is_there else await self.origin.default_branch()
        return await super().find_base()

    async def _leave_unpushed_start(self, tip: str) -> None:
        """Its owner's unpushed commits go as part of Gofer's, where they are shown and screened."""
        self.topic.parents = [await require_merge_base(self.git.git, tip, self.topic.head)]

    async def require_fit_to_push(self, tree: str) -> None:
        """Also check its owner's unpushed commits, whose files Gofer has not staged itself."""
        await super().require_fit_to_push(tree)
        async with self._turn:
            head = await self.source.commit("HEAD")
            uncommitted = {entry.path for entry in await self.git.raw_changes(head, tree)}
            new = await self.git.raw_changes(await self.git.union(self.topic.parents), tree)
            committed = [it for it in new if it.mode in REGULAR and it.path not in uncommitted]
            await require_fit_commits(await self._at_head(), self.source, committed)

    async def _read(self, *, everything: bool = False) -> str:
        topic = self.topic
        work = await read_uncommitted(self.source)
        paths = work.paths.intersection(topic.paths)
        if everything or topic.takes_all or not topic.paths:
            paths.update(filter(self._is_open, work.paths))
        git = await self._at_head()
        filters = await former_filters(git, self.source.path, work)
        staged = [it for it in work.staged if it.path in paths and it.path in work.only_staged]
        doubtful = await staged_with_doubtful_filter(git, self.source, staged, filters)
        staging = Staging(git, self.source.path, self.git.lfs_store)
        self.left_out = await staging.add(paths - doubtful.keys(), ["HEAD"], filters, staged)
        self.left_out |= doubtful
        self.left_out |= await unseen_by_git(self.source, set(topic.paths) - work.paths)
        return await write_index_tree(git)

    async def _at_head(self) -> Git:
        """Git with the checkout's own line endings, and Gofer's objects and index."""
        source = await self.source.surveyed()
        env = self.git.storage.object_variables() | {"GIT_INDEX_FILE": f"{self.git.git_dir}/index"}
        git = partial(source.git, "-c", "core.splitIndex=false", env=env)
        await git("read-tree", await source.commit("HEAD"))
        return git

    def _is_open(self, path: str) -> bool:
        return self._rule_on("read_file", path) == "allow"
