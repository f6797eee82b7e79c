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
# Out of 100, the likeness from which two messages are the same finding: on the same code, whatever
# their severities, and anywhere in the file.
_ALIKE_ON_ONE_LINE = 75
_ALIKE_ANYWHERE = 95
_STEM = re.compile(r"\b([a-z_]{4,5})\w*")
_COMMON_STEM = re.compile(
    "also|being|cause|could|does|even|from|have|here|inste|into|line|never|only|shoul|since|than|"
    "that|then|there|this|value|varia|when|where|which|while|will|with|witho|would"
)
_NOTE = re.compile(r"Rejected in (.+?) at ⟨(.*?)⟩: \((\w+)\) (.*)", re.DOTALL)


@dataclass(frozen=True)
class PlacedClaim:
    """What a finding says, and about which line's code. Line numbers change, so it has none."""

    path: str
    code: str
    severity: str
    message: str

    @classmethod
    def of(cls, context: Context, path: str, code: str, severity: str, message: str) -> Self:
        """Return the claim redacted, and cut to the lengths that a note has room for."""
        code = " ".join(context.redact(code).split())
        message = " ".join(context.redact(message).split())
        return cls(
            one_line(path),
            shorten(one_line(code), _LONGEST_CODE),
            severity,
            shorten(one_line(message), _LONGEST_MESSAGE),
        )

    def repeats(self, other: "PlacedClaim", *, is_graver: bool) -> bool:
        """Return whether this is the same finding, which a model words anew in each review.

        One that `is_graver` than the other may be a different fault, and has to be much alike.
        """
        if self.path != other.path:
            return False
        likeness = fuzz.token_sort_ratio(
            self.message, other.message, processor=utils.default_process
        )
        if self.code != other.code:
            return likeness >= _ALIKE_ANYWHERE
        shares_a_word = not _stems_of(self.message).isdisjoint(_stems_of(other.message))
        return likeness >= _ALIKE_ON_ONE_LINE or (shares_a_word and not is_graver)


def _stems_of(message: str) -> set[str]:
    return {stem for stem in _STEM.findall(message.lower()) if not _COMMON_STEM.fullmatch(stem)}


async def keep_rejection(
    context: Context, repository: Repository, claim: PlacedClaim, by: str
) -> Note:
    """Note that the account `by` has rejected a finding."""
    text = f"Rejected in {claim.path} at ⟨{claim.code}⟩: ({claim.severity}) {claim.message}"
    place = await place_of_repository(repository)
    return await add_note(context, text, place, by, most=_MOST_REJECTIONS)


async def rejections_in(context: Context, repository: Repository) -> dict[Note, PlacedClaim]:
    """Return the findings that were rejected in a repository, by their notes."""
    notes = await notes_at(context, [await place_of_repository(repository)])
    parsed = ((note, _NOTE.fullmatch(note.text)) for note in notes)
    return {note: PlacedClaim(*match.groups()) for note, match in parsed if match}
