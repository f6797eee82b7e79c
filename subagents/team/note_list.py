"""The notes that a person can list, and name for deletion."""

from functools import partial
from itertools import chain

from subagents.base.concurrency import for_each
from subagents.base.errors import UsageError
from subagents.engine import Context
from subagents.git.repository import Repository
from subagents.inputs.diffs.source import barred_path_test
from subagents.team.notes import Note, has_rejections, notes_for
from subagents.team.rejections import rejections_in


async def notes_to_list(context: Context) -> list[Note]:
    """Return the notes that apply here, and the rejected findings of the caller's repositories."""
    notes = await notes_for(context)
    if not await has_rejections(context):
        return notes
    rejections = await for_each(
        context.scope.repositories,
        partial(_readable_rejections, context),
        context.settings.git_concurrency,
    )
    # The copies of a repository share their rejections.
    return notes + list(dict.fromkeys(chain.from_iterable(rejections)))


async def _readable_rejections(context: Context, repository: Repository) -> list[Note]:
    """Return a repository's rejections, without those that quote a guarded file."""
    is_barred = barred_path_test(context, repository)
    rejections = await rejections_in(context, repository)
    return [note for note, claim in rejections.items() if not is_barred(claim.path)]


def notes_named(kept: list[Note], typed: str) -> list[Note]:
    """Return the note whose id was `typed`, or else those that contain the typed words."""
    words = " ".join(typed.strip(" `\"'“”…").casefold().split())
    exact = [note for note in kept if words == note.id]
    return exact or [note for note in kept if words in note.text.casefold()]


async def find_note(context: Context, typed: str) -> Note:
    """Return the one note here that an id or some words name, or raise UsageError."""
    notes = notes_named(await notes_to_list(context), typed)
    advice = "Give the note's id, which /memory list shows."
    if not notes:
        raise UsageError(f"No note here has that id or contains those words. {advice}")
    if len(notes) > 1:
        raise UsageError(f"{len(notes)} notes contain those words. {advice}")
    return notes[0]
