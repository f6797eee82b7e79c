"""The findings that a repository's maintainers have rejected. Each is kept as a note."""

import re
from dataclasses import dataclass
from typing import Self

from rapidfuzz import fuzz, utils

from subagents.base.text import one_line, shorten
from subagents.engine import Context
from subagents.git.repository import Repository
from subagents.team.notes import Note, add_note, notes_at, place_of_repository

# A repository may have this many. The oldest make room for further ones.
_MOST_REJECTIONS = 200
_LONGEST_CODE = 120
_LONGEST_MESSAGE = 240
# A shorter line, such as `return None`, may stand anywhere in its file.
_SHORTEST_TELLING_CODE = 12
# Out of 100, the likeness of two messages from which they are the same finding: on a short line
# that both are about, and anywhere in the file.
_ALIKE_ON_ONE_LINE = 50
_ALIKE_ANYWHERE = 85
_NOTE = re.compile(r"Rejected in (.+?) at ⟨(.*?)⟩: (.*)", re.DOTALL)


@dataclass(frozen=True)
class PlacedClaim:
    """What a finding says, and about which line's code. Line numbers change, so it has none."""

    path: str
    code: str
    message: str

    @classmethod
    def of(cls, context: Context, path: str, code: str, message: str) -> Self:
        """Return the claim redacted, and cut to the lengths that a note has room for."""
        code = " ".join(context.redact(code).split())
        message = " ".join(context.redact(message).split())
        return cls(
            one_line(path),
            shorten(one_line(code), _LONGEST_CODE),
            shorten(one_line(message), _LONGEST_MESSAGE),
        )

    def repeats(self, other: "PlacedClaim") -> bool:
        """Return whether this is the same finding, which a model words anew in each review."""
        if self.path != other.path:
            return False
        likeness = fuzz.token_sort_ratio(
            self.message, other.message, processor=utils.default_process
        )
        if self.code != other.code:
            return likeness >= _ALIKE_ANYWHERE
        return len(self.code) >= _SHORTEST_TELLING_CODE or likeness >= _ALIKE_ON_ONE_LINE


async def keep_rejection(
    context: Context, repository: Repository, claim: PlacedClaim, by: str
) -> Note:
    """Note that the account `by` has rejected a finding."""
    text = f"Rejected in {claim.path} at ⟨{claim.code}⟩: {claim.message}"
    place = await place_of_repository(repository)
    return await add_note(context, text, place, by, most=_MOST_REJECTIONS)


async def rejections_in(context: Context, repository: Repository) -> dict[Note, PlacedClaim]:
    """Return the findings that were rejected in a repository, by their notes."""
    notes = await notes_at(context, [await place_of_repository(repository)])
    parsed = ((note, _NOTE.fullmatch(note.text)) for note in notes)
    return {note: PlacedClaim(*match.groups()) for note, match in parsed if match}
