"""The workbench that the tools of one run share: its checkouts, and the files that it changed."""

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
from subagents.checkouts.cards import MAX_PATCH_BYTES, ChangeCard, build_card, build_in_place_cards
from subagents.checkouts.changes import ChangedFiles
from subagents.checkouts.file_states import stamp
from subagents.checkouts.in_place import InPlaceTopic, InPlaceWork
from subagents.checkouts.keeping import LAST_PATCH, CheckoutStore
from subagents.checkouts.large_files import describe_lack_in_patch, large_files
from subagents.checkouts.moved_files import guard_moved_files
from subagents.checkouts.own_checkout import OwnCheckout
from subagents.checkouts.patches import unpushed_patch
from subagents.checkouts.private_git import WHOLE_TREE_FACTOR
from subagents.checkouts.repo_settings import find_repo_table, settings_of
from subagents.checkouts.shell_git import follow_shell
from subagents.checkouts.shell_git_folder import has_stash
from subagents.checkouts.staging import describe_left_out
from subagents.checkouts.starting import CheckoutStart, start_at
from subagents.checkouts.topic import Topic, TopicWork, WorkState, new_branch_name
from subagents.core.context import BaseContext
from subagents.core.events import FileProduced
from subagents.core.scope import Scope
from subagents.core.test_run import TestRun
from subagents.git.filtered_history import copy_history_without
from subagents.git.queries import write_index_tree
from subagents.git.repository import Repository
from subagents.permissions import Permissions
from subagents.undo.checkpoint import Checkpoint

# This function looks up what the tests last said of a tree.
LastTestRun = Callable[[BaseContext, TopicWork, str], Awaitable[TestRun]]


@dataclass(frozen=True)
class TurnRequest:
    """The conversation that a run belongs to, if any, and the words that asked for it.

    A conversation's checkouts outlive the run. The words name any new branch.
    """

    conversation: str | None = None
    words: str = ""
    # False if no model reads the tools' results, as when a button is the whole turn.
    has_agent: bool = True


class Workbench:
    """The checkouts in which one run works, and the record of what it has changed.

    Open it before the run's tools are used, and close it afterwards to get the change cards.
    """

    def __init__(
        self, context: BaseContext, turn_request: TurnRequest, last_test_run: LastTestRun
    ) -> None:
        self._last_test_run = last_test_run
        self.changes = ChangedFiles(context)
        self.checkpoint = Checkpoint(context)
        self.store = CheckoutStore(context, turn_request.conversation)
        # Both kinds of work are kept by the repository's folder in the workspace.
        self.own: dict[str, OwnCheckout] = {}
        self.in_place: dict[str, InPlaceWork] = {}
        # By folder, the pull requests that the run has opened or pushed to.
        self.published: dict[str, str] = {}
        # The cards are made when the workbench is closed.
        self.cards: list[ChangeCard] = []
        # These empty folders were made for the shell's mounts, and are removed at the end.
        self.mount_points: list[Path] = []
        # By the folder that its install would have, what was said of each `setup` that failed.
        self.failed_setups: dict[Path, str] = {}
        # Shell commands take turns on this where they would otherwise share a copy of an install.
        self.shell_turn = asyncio.Lock()
        self._context = context
        self.has_agent = turn_request.has_agent
        self._words = turn_request.words
        self._pinned_mirrors: dict[str, Repository] = {}
        # The checkouts of these topics have expired, but their pull requests go on.
        self._expired: dict[str, Topic] = {}
        self._checkout_lock = asyncio.Lock()
        self._copies_folder = context.settings.home / "checkouts" / os.urandom(8).hex()
        self._filtered_copies: dict[Hashable, Path | None] = {}
        self._filtering: SharedTasks[None] = SharedTasks()
        # By folder and rules, the state in which a repository was last searched for moved files.
        self._searched_for_moves: dict[Hashable, Hashable] = {}

    async def open(self) -> None:
        """Resume the checkouts that earlier turns left, with the commits pushed to them since."""
        for repository, row in await self.store.open():
            try:
                work = self.store.load_work(repository, row)
                if work:
                    await self._resume(work)
                elif row.topic["is_pushed"] and not row.is_in_place:
                    self._expired[self._folder_of(repository)] = Topic(**row.topic)
                    await self.check_out(repository)
            except GoferError as error:
                self._context.span.notice(f"{repository.name} may be out of date. {error}")

    def uses_own_checkout(self, repository: Repository, *, to_write: bool) -> bool:
        """Return whether the run uses a checkout of Gofer's in place of the repository's files.

        With `to_write`, the answer is for an edit, which may be what starts such a checkout.
        """
        if repository.revision or self._folder_of(repository) in self.own:
            return True
        if repository.layout.bare or not repository.path.is_relative_to(self._workspace):
            return True
        is_shared_chat = bool(self.store.conversation) and not self._context.caller.at_terminal
        return to_write and is_shared_chat and settings_of(self._context.settings, repository).write

    async def pinned(self, mirror: Repository) -> Repository:
        """Return the mirror at the commit that this run first saw, whatever is fetched later."""
        if mirror.name not in self._pinned_mirrors:
            # Another caller may pin the mirror during the await, and the first pin must stay.
            self._pinned_mirrors.setdefault(mirror.name, await mirror.at(mirror.revision or "HEAD"))
        return self._pinned_mirrors[mirror.name]

    async def check_out(
        self, repository: Repository, start: CheckoutStart | None = None
    ) -> OwnCheckout:
        """Return Gofer's own checkout of the repository, creating it if there is none.

        With `start`, the checkout begins anew there.
        """
        folder = self._folder_of(repository)
        async with self._checkout_lock:
            if start or folder not in self.own:
                await self._start_checkout(
                    repository, start or CheckoutStart(own=self._expired.get(folder))
                )
                await self._guard_moves_in(self._context, repository)
        return self.own[folder]

    async def guard_moves(self, context: BaseContext) -> None:
        """Guard what has been moved out from under a rule, on the branches that are in view now."""
        if context.permissions.read_guards:
            guard = partial(self._guard_moves_in, context)
            await for_each(context.scope.repositories, guard, context.settings.git_concurrency)

    async def work_in(self, repository: Repository) -> TopicWork:
        """Return the work to test or to push, whether in Gofer's own checkout or in place."""
        if self.uses_own_checkout(repository, to_write=True):
            return await self.check_out(repository)
        folder = self._folder_of(repository)
        prefix = repository.prefix_in(self._workspace)
        async with self._checkout_lock:
            if folder not in self.in_place:
                created = await self.store.create(
                    repository, InPlaceTopic(branch=self._new_branch())
                )
                assert isinstance(created, InPlaceWork)
                self.in_place[folder] = created
        work = self.in_place[folder]
        written = (
            path.removeprefix(prefix) for path in self.changes.written if path.startswith(prefix)
        )
        work.topic.paths = sorted({*work.topic.paths, *written})
        return work

    async def scope_with_checkouts(self, scope: Scope) -> Scope:
        """Return the scope for an errand, with Gofer's own checkouts in their repositories' places.

        Their changes are staged first, so that the errand sees them.
        """
        for work in self.own.values():
            await work.snapshot()
        repositories = []
        for repository in scope.repositories:
            own_checkout = self.own.get(self._folder_of(repository))
            repositories.append(own_checkout.git if own_checkout else repository)
        return replace(scope, repositories=tuple(repositories))

    async def filtered_git(
        self, name: str, checkout: Repository, permissions: Permissions
    ) -> Path | None:
        """Return a copy of the checkout's git folder without the paths that the rules hide.

        Return None if git knows of no hidden path. The copy is made once, and does not follow later
        commits. `name` is the checkout's folder in the workspace.
        """
        own_checkout = self.own.get(name)
        is_hidden = permissions.guard("read_file")
        prefix = "" if name == "." else f"{name}/"
        key = (name, permissions.read_guards, own_checkout.run_started_at if own_checkout else None)

        async def make_copy() -> None:
            copy = self._copies_folder / os.urandom(6).hex()
            self._copies_folder.mkdir(parents=True, exist_ok=True)
            timeout = self._context.settings.git_timeout * WHOLE_TREE_FACTOR
            has_hidden_paths = await copy_history_without(
                lambda path: is_hidden(prefix + path), checkout, copy, timeout
            )
            self._filtered_copies[key] = copy if has_hidden_paths else None

        if key not in self._filtered_copies:
            await self._filtering.share(key, make_copy)
        return self._filtered_copies[key]

    async def patch(self, work: TopicWork) -> FileProduced:
        """Return the patch of the work's unpushed changes as they are now."""
        tree = await work.snapshot()
        return await unpushed_patch(self._context.span, work, tree, MAX_PATCH_BYTES)

    async def close(self) -> None:
        """Make the cards, send the patches that have no other way out, and store the checkouts."""
        for folder in self.mount_points:
            with suppress(OSError):  # Someone has put something into it, so it stays.
                folder.rmdir()
        try:
            await self.checkpoint.close()
            await self._note_edits_in_place()
            works: list[TopicWork] = [*self.in_place.values(), *self.own.values()]
            for work in works:
                try:
                    await self._close_work(work)
                except GoferError as error:
                    reason = str(error).rstrip(".")
                    self._context.span.notice(f"No patch of {work.source.name}: {reason}.")
        finally:
            await self.store.close()
            if self._filtered_copies:
                await asyncio.to_thread(remove_tree, self._copies_folder)

    @property
    def _workspace(self) -> Path:
        return self._context.settings.workspace

    def _folder_of(self, repository: Repository) -> str:
        return repository.folder_in(self._workspace)

    def _new_branch(self) -> str:
        return new_branch_name(self._context.redact(self._words[:2000]))

    async def _guard_moves_in(self, context: BaseContext, repository: Repository) -> None:
        """Guard one repository's moved files, unless it is unchanged since the last search."""
        folder = self._folder_of(repository)
        own_checkout = self.own.get(folder)
        # Git rewrites the index whenever it stages a move or changes the branch.
        state = (
            tuple(own_checkout.topic.parents)
            if own_checkout
            else stamp(repository.layout.git_dir / "index")
        )
        key = (folder, context.permissions.read_guards)
        if self._searched_for_moves.get(key) == state:
            return
        if own_checkout:
            for commit in own_checkout.topic.parents:
                await guard_moved_files(context, own_checkout.git, commit, source=repository)
        else:
            await guard_moved_files(context, repository)
        self._searched_for_moves[key] = state

    def _register_own(self, work: OwnCheckout) -> None:
        """Make `work` the place where its repository is edited for the rest of the run."""
        self.own[self._folder_of(work.source)] = work
        self.in_place.pop(self._folder_of(work.source), None)
        self.changes.own_checkout_prefixes.add(work.source.prefix_in(self._workspace))

    async def _resume(self, work: TopicWork) -> None:
        """Take up stored work, and bring it up to date with its checkout and its branch."""
        if isinstance(work, InPlaceWork):
            self.in_place[self._folder_of(work.source)] = work
            await work.ignore_owners_cleanup()
        elif isinstance(work, OwnCheckout):
            self._register_own(work)
            await work.refresh_refs()
            # A crash may have ended the last turn before `follow_shell` saw what a command did.
            await follow_shell(work, await write_index_tree(work.git.git))
            work.undo_state = await work.current_state()
            if work.topic.is_pushed:
                await self._catch_up(work)
            await self.store.save(work)

    async def _catch_up(self, work: OwnCheckout) -> None:
        """Move the work onto the commits that people have added, and tell of any conflict."""
        old_parents = work.topic.parents
        conflict = await work.catch_up()
        if conflict:
            self._context.span.notice(conflict)
        if work.topic.parents != old_parents:  # The new commits may have merged the base in.
            await work.find_base()

    async def _start_checkout(self, repository: Repository, start: CheckoutStart) -> None:
        """Check out `start` in Gofer's own checkout, unless that would lose unpushed work."""
        folder = self._folder_of(repository)
        branch = self._new_branch()
        previous = self.own.get(folder) or self.in_place.get(folder)
        if isinstance(previous, OwnCheckout) and await previous.has_unpushed_work():
            raise UsageError(
                f"{repository.name} has changes here that are not pushed. Open a pull request "
                "or take them back first, or use a new conversation for other work."
            )
        followed_url = previous.topic.url if previous else None
        await self.store.require_room()
        is_read_at_commit = repository.revision or repository.layout.bare
        source = await self.pinned(repository) if is_read_at_commit else repository
        work = self.own.get(folder) or await self.store.create(source, Topic(branch=branch))
        assert isinstance(work, OwnCheckout)
        try:
            await start_at(work, start, branch)
            await self.store.save(work, measure=True)
        except BaseException:
            if not previous:
                await self.store.release(work, keeps_row=folder in self._expired)
            raise
        self._register_own(work)
        if followed_url and followed_url != work.topic.url:
            self._context.span.notice(f"This conversation no longer follows {followed_url}.")

    async def _note_edits_in_place(self) -> None:
        """Add the cards for the files that a conversation's turn has edited in the workspace."""
        context = self._context
        paths = self.checkpoint.changed
        if not (paths and self.store.conversation):
            return
        with suppress(GitError, OSError):  # The answer still names the files.
            self.cards += await build_in_place_cards(context, self.checkpoint.copies, paths)
            for repository in context.scope.repositories:
                is_edited = any(card.repo == repository.name for card in self.cards)
                is_in_place = is_edited and not self.uses_own_checkout(repository, to_write=True)
                is_worth_keeping = is_in_place and (
                    context.caller.at_terminal or find_repo_table(context.settings, repository)
                )
                if is_worth_keeping:
                    # Record the edits as work, since a later turn may test them or push them.
                    await self.work_in(repository)

    async def _close_work(self, work: TopicWork) -> None:
        """Save the work, report what the run did to it, and release it unless it is kept."""
        context = self._context
        topic = work.topic
        is_own = isinstance(work, OwnCheckout)
        if not (is_own or find_repo_table(context.settings, work.source)):
            await self.store.save(work)
            return
        current = await work.current_state()
        is_published = self._folder_of(work.source) in self.published
        has_changed = work.undo_state is not None and work.undo_state.tree != current.tree
        is_stashed = is_own and has_stash(work.git.path)
        has_work = bool(work.left_out) or current.tree != await work.git.tree_of(topic.start)
        topic.is_kept |= topic.is_pushed or not is_own or has_work or is_stashed
        if is_stashed:
            context.span.notice("What git has stashed is kept, but is in no commit or patch.")
        try:
            await self.store.save(work, measure=has_changed)
            should_report_left_out = work.left_out and (
                has_changed or is_published or self._wrote_left_out(work)
            )
            if should_report_left_out:
                context.span.notice(describe_left_out(work.left_out))
            if not is_own:
                await self._complete_in_place_card(work, is_published=is_published)
            elif has_changed or is_published:
                await self._present_change(work, await self._build_card(work, current))
        finally:
            if not (topic.is_kept and self.store.conversation):
                await self.store.release(work)

    def _wrote_left_out(self, work: TopicWork) -> bool:
        """Return whether this run wrote a file in Gofer's own checkout that commits leave out."""
        prefix = work.source.prefix_in(self._workspace)
        written = (prefix + path in self.changes.written for path in work.left_out)
        return isinstance(work, OwnCheckout) and any(written)

    async def _build_card(self, work: TopicWork, current: WorkState) -> ChangeCard:
        tests = await self._last_test_run(self._context, work, current.tree)
        return await build_card(self._context, work, current, tests)

    async def _present_change(self, work: TopicWork, card: ChangeCard) -> None:
        """Add the card of a change in Gofer's own checkout, and keep its patch on disk.

        The patch is also sent, unless the card has a button that opens a pull request.
        """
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

    async def _complete_in_place_card(self, work: TopicWork, *, is_published: bool) -> None:
        """Add the tests' result to the card of edits in place.

        If the run has pushed them, replace that card with one for the whole branch.
        """
        branch_card = await self._build_card(work, await work.current_state())
        if is_published:
            self.cards = [card for card in self.cards if card.repo != branch_card.repo]
            self.cards.append(replace(branch_card, moments=None))
            return
        for index, card in enumerate(self.cards):
            if card.repo == branch_card.repo:
                tests = await self._last_test_run(self._context, work, await work.tree_to_test())
                self.cards[index] = replace(card, tests=tests)
