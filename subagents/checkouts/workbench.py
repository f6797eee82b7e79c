"""What the tools of one run share: its checkouts, and the files that it changed."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from subagents.base.concurrency import SharedTasks, for_each
from subagents.base.errors import GitError, GoferError, LimitError, UsageError
from subagents.base.files import remove_tree
from subagents.checkouts.cards import MAX_PATCH_BYTES, ChangeCard, card_of, cards_in_place
from subagents.checkouts.changes import ChangedFiles
from subagents.checkouts.file_states import stamp
from subagents.checkouts.in_place import InPlace, InPlaceTopic
from subagents.checkouts.keeping import LAST_PATCH, CheckoutStore
from subagents.checkouts.large_files import describe_lack_in_patch, large_files
from subagents.checkouts.moved_files import guard_moved_files
from subagents.checkouts.own_checkout import OwnCheckout
from subagents.checkouts.patches import unpushed_patch
from subagents.checkouts.private_git import WHOLE_TREE_FACTOR
from subagents.checkouts.repo_settings import settings_of, table_of
from subagents.checkouts.shell_git import follow_shell
from subagents.checkouts.shell_git_folder import has_stash
from subagents.checkouts.staging import describe_left_out
from subagents.checkouts.starting import Start, start_at
from subagents.checkouts.topic import Topic, TopicWork, WorkState, branch_for
from subagents.core.context import BaseContext
from subagents.core.events import FileProduced
from subagents.core.scope import Scope
from subagents.core.test_run import TestRun
from subagents.git.filtered_history import copy_history_without
from subagents.git.queries import write_index_tree
from subagents.git.repository import Repository
from subagents.permissions import Permissions
from subagents.undo.checkpoint import Checkpoint

# Looks up what the tests last said of a tree.
LastTestRun = Callable[[BaseContext, TopicWork, str], Awaitable[TestRun]]


@dataclass(frozen=True)
class TurnRequest:
    """A turn: its conversation's checkouts outlive it, and its words name a new branch."""

    conversation: str | None = None
    words: str = ""


class Workbench:
    def __init__(
        self, context: BaseContext, occasion: TurnRequest, last_test_run: LastTestRun
    ) -> None:
        self._last_test_run = last_test_run
        self.changes = ChangedFiles(context)
        self.checkpoint = Checkpoint(context)
        self.store = CheckoutStore(context, occasion.conversation)
        # By the repository's folder in the workspace.
        self.own: dict[str, OwnCheckout] = {}
        self.in_place: dict[str, InPlace] = {}
        # By folder, the pull requests that the run has opened or pushed to.
        self.published: dict[str, str] = {}
        # Once it is closed.
        self.cards: list[ChangeCard] = []
        self._context = context
        self._words = occasion.words
        self._pinned: dict[str, Repository] = {}
        # Those whose files are gone, and whose pull request goes on.
        self._expired: dict[str, Topic] = {}
        self._checking_out = asyncio.Lock()
        self._scratch = context.settings.home / "checkouts" / os.urandom(8).hex()
        self._filtered: dict[Hashable, Path | None] = {}
        self._filtering: SharedTasks[None] = SharedTasks()
        # By folder and rules, the state in which a repository was last searched for moved files.
        self._searched_for_moves: dict[Hashable, Hashable] = {}

    async def open(self) -> None:
        """Take up what earlier turns left, with the commits that people have added since."""
        for repository, row in await self.store.open():
            try:
                work = self.store.revive(repository, row)
                if work:
                    await self._resume(work)
                elif row.topic["is_pushed"] and not row.is_in_place:
                    self._expired[self._folder(repository)] = Topic(**row.topic)
                    await self.check_out(repository)
            except GoferError as error:
                self._context.span.notice(f"{repository.name} may be out of date. {error}")

    def keeps_apart(self, repository: Repository, *, to_write: bool) -> bool:
        """Whether its files are those of a checkout of Gofer's, or would be for a write."""
        settings = self._context.settings
        root = self._context.settings.workspace
        if repository.revision or self._folder(repository) in self.own:
            return True
        if repository.layout.bare or not repository.path.is_relative_to(root):
            return True
        is_shared = to_write and self.store.conversation and not self._context.caller.at_terminal
        return bool(is_shared and settings_of(settings, repository).write)

    async def pinned(self, mirror: Repository) -> Repository:
        """The mirror at the commit that this run first saw, whatever is fetched meanwhile."""
        if mirror.name not in self._pinned:
            self._pinned.setdefault(mirror.name, await mirror.at(mirror.revision or "HEAD"))
        return self._pinned[mirror.name]

    async def check_out(self, repository: Repository, start: Start | None = None) -> OwnCheckout:
        """The one that there is, or a new one. With `start`, it begins anew there."""
        folder = self._folder(repository)
        async with self._checking_out:
            if start or folder not in self.own:
                await self._begin(repository, start or Start(own=self._expired.get(folder)))
                await self._guard_moves_in(self._context, repository)
        return self.own[folder]

    async def guard_moves(self, context: BaseContext) -> None:
        """Guard what has been moved out from under a rule, on the branches that are in view now."""
        if context.permissions.hiding:
            guard = partial(self._guard_moves_in, context)
            await for_each(context.scope.repositories, guard, context.settings.git_concurrency)

    async def work_in(self, repository: Repository) -> TopicWork:
        """What there is to test or to push, wherever the repository is edited."""
        if self.keeps_apart(repository, to_write=True):
            return await self.check_out(repository)
        folder = self._folder(repository)
        prefix = repository.prefix_in(self._workspace)
        async with self._checking_out:
            if folder not in self.in_place:
                made = await self.store.create(repository, InPlaceTopic(branch=self._new_branch()))
                assert isinstance(made, InPlace)
                self.in_place[folder] = made
        work = self.in_place[folder]
        written = (it.removeprefix(prefix) for it in self.changes.written if it.startswith(prefix))
        work.topic.paths = sorted({*work.topic.paths, *written})
        return work

    async def in_sight(self, scope: Scope) -> Scope:
        """For an errand: each own checkout in its repository's place, with its changes staged."""
        for work in self.own.values():
            await work.snapshot()
        found = ((one, self.own.get(self._folder(one))) for one in scope.repositories)
        return replace(scope, repositories=tuple(own.git if own else one for one, own in found))

    async def filtered_git(
        self, name: str, checkout: Repository, permissions: Permissions
    ) -> Path | None:
        """Its git folder as it first was, without what the rules hide. None if that is nothing."""
        own = self.own.get(name)
        is_hidden = permissions.guard("read_file")
        prefix = "" if name == "." else f"{name}/"
        key = (name, permissions.hiding, own and own.since)

        async def make() -> None:
            copy = self._scratch / os.urandom(6).hex()
            self._scratch.mkdir(parents=True, exist_ok=True)
            timeout = self._context.settings.git_timeout * WHOLE_TREE_FACTOR
            made = await copy_history_without(
                lambda path: is_hidden(prefix + path), checkout, copy, timeout
            )
            self._filtered[key] = copy if made else None

        if key not in self._filtered:
            await self._filtering.share(key, make)
        return self._filtered[key]

    async def patch(self, work: TopicWork) -> FileProduced:
        return await unpushed_patch(
            self._context.span, work, await work.snapshot(), MAX_PATCH_BYTES
        )

    async def close(self) -> None:
        """Make the cards, emit each patch that is the only way out, and keep what must be kept."""
        try:
            await self.checkpoint.close()
            await self._note_edits_in_place()
            works: list[TopicWork] = [*self.in_place.values(), *self.own.values()]
            for work in works:
                try:
                    await self._close(work)
                except GoferError as error:
                    reason = str(error).rstrip(".")
                    self._context.span.notice(f"No patch of {work.source.name}: {reason}.")
        finally:
            await self.store.close()
            if self._filtered:
                await asyncio.to_thread(remove_tree, self._scratch)

    @property
    def _workspace(self) -> Path:
        return self._context.settings.workspace

    def _folder(self, repository: Repository) -> str:
        return repository.folder_in(self._workspace)

    def _new_branch(self) -> str:
        return branch_for(self._context.redact(self._words[:2000]))

    async def _guard_moves_in(self, context: BaseContext, repository: Repository) -> None:
        folder = self._folder(repository)
        own = self.own.get(folder)
        # Git rewrites the index whenever it stages a move or changes the branch.
        state = tuple(own.topic.parents) if own else stamp(repository.layout.git_dir / "index")
        key = (folder, context.permissions.hiding)
        if self._searched_for_moves.get(key) == state:
            return
        if own:
            for commit in own.topic.parents:
                await guard_moved_files(context, own.git, commit, source=repository)
        else:
            await guard_moved_files(context, repository)
        self._searched_for_moves[key] = state

    def _use(self, work: OwnCheckout) -> None:
        self.own[self._folder(work.source)] = work
        self.in_place.pop(self._folder(work.source), None)
        self.changes.apart.add(work.source.prefix_in(self._workspace))

    async def _resume(self, work: TopicWork) -> None:
        if isinstance(work, InPlace):
            self.in_place[self._folder(work.source)] = work
            await work.pass_over_cleanups()
        elif isinstance(work, OwnCheckout):
            self._use(work)
            await work.refresh_refs()
            # A crash may have ended a command before its git was followed.
            await follow_shell(work, await write_index_tree(work.git.git))
            work.before = await work.now()
            known = work.topic.parents
            if work.topic.is_pushed and (conflict := await work.catch_up()):
                self._context.span.notice(conflict)
            if work.topic.parents != known:  # Their commits may have brought the base in.
                await work.find_base()
            await self.store.save(work)

    async def _begin(self, repository: Repository, start: Start) -> None:
        folder = self._folder(repository)
        branch = self._new_branch()
        old = self.own.get(folder) or self.in_place.get(folder)
        if isinstance(old, OwnCheckout) and await old.has_unpushed_work():
            raise UsageError(
                f"{repository.name} has changes here that are not pushed. Open a pull request "
                "or take them back first, or use a new conversation for other work."
            )
        followed = old and old.topic.url
        await self.store.require_room()
        is_read_at_one = repository.revision or repository.layout.bare
        source = await self.pinned(repository) if is_read_at_one else repository
        work = self.own.get(folder) or await self.store.create(source, Topic(branch=branch))
        assert isinstance(work, OwnCheckout)
        try:
            await start_at(work, start, branch)
            await self.store.save(work, measure=True)
        except BaseException:
            if not old:
                await self.store.release(work, keeps_row=folder in self._expired)
            raise
        self._use(work)
        if followed and followed != work.topic.url:
            self._context.span.notice(f"This conversation no longer follows {followed}.")

    async def _note_edits_in_place(self) -> None:
        context = self._context
        paths = self.checkpoint.changed
        if not (paths and self.store.conversation):
            return
        with suppress(GitError, OSError):  # The answer still names the files.
            self.cards += await cards_in_place(context, self.checkpoint.copies, paths)
            for one in context.scope.repositories:
                is_edited = any(card.repo == one.name for card in self.cards)
                is_in_place = is_edited and not self.keeps_apart(one, to_write=True)
                if is_in_place and (context.caller.at_terminal or table_of(context.settings, one)):
                    await self.work_in(one)  # A later turn may test these files, or push them.

    async def _close(self, work: TopicWork) -> None:
        context = self._context
        topic = work.topic
        is_own = isinstance(work, OwnCheckout)
        if not (is_own or table_of(context.settings, work.source)):
            await self.store.save(work)
            return
        now = await work.now()
        is_published = self._folder(work.source) in self.published
        has_changed = work.before is not None and work.before.tree != now.tree
        is_stashed = is_own and has_stash(work.git.path)
        has_work = bool(work.left_out) or now.tree != await work.git.tree_of(topic.start)
        topic.is_kept |= topic.is_pushed or not is_own or has_work or is_stashed
        if is_stashed:
            context.span.notice("What git has stashed is kept, but is in no commit or patch.")
        try:
            await self.store.save(work, measure=has_changed)
            if work.left_out and (has_changed or is_published or self._wrote_left_out(work)):
                context.span.notice(describe_left_out(work.left_out))
            if not is_own:
                await self._add_facts(work, is_published)
            elif has_changed or is_published:
                await self._hand_over(work, await self._card_of(work, now))
        finally:
            if not (topic.is_kept and self.store.conversation):
                await self.store.release(work)

    def _wrote_left_out(self, work: TopicWork) -> bool:
        """Return whether this run wrote a file that is only in Gofer's own checkout."""
        prefix = work.source.prefix_in(self._workspace)
        written = (prefix + path in self.changes.written for path in work.left_out)
        return isinstance(work, OwnCheckout) and any(written)

    async def _card_of(self, work: TopicWork, now: WorkState) -> ChangeCard:
        tests = await self._last_test_run(self._context, work, now.tree)
        return await card_of(self._context, work, now, tests)

    async def _hand_over(self, work: TopicWork, card: ChangeCard) -> None:
        context = self._context
        self.cards.append(card)
        try:
            await self.store.require_room()
        except LimitError as error:
            context.span.notice(str(error))
        patch = await unpushed_patch(context.span, work, card.tree, MAX_PATCH_BYTES)
        (work.git.scratch / LAST_PATCH).write_bytes(patch.data)
        has_button = card.may_push and self.store.conversation and not context.caller.at_terminal
        if has_button:
            return
        if patch.data:
            context.emit(patch)
        large = await large_files(work.git, work.unpushed_base, card.tree)
        if large:
            context.span.notice(describe_lack_in_patch(large))

    async def _add_facts(self, work: TopicWork, is_published: bool) -> None:
        """To the card of edits in place: what the tests said, and the pull request."""
        whole = replace(await self._card_of(work, await work.now()), moments=None)
        for at, card in enumerate(self.cards):
            if card.repo == whole.repo and not is_published:
                tests = await self._last_test_run(self._context, work, await work.tree_to_test())
                self.cards[at] = replace(card, tests=tests)
        if is_published:
            self.cards = [*(card for card in self.cards if card.repo != whole.repo), whole]
