"""The problems that a pipeline can have, and the wording that their messages share."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from subagents.base.errors import GoferError
from subagents.base.fuzzy import nearest
from subagents.base.text import count, one_line, shorten

# A known name is suggested only if it is this alike to what was typed.
_LEAST_LIKENESS_PERCENT = 55


@dataclass(frozen=True, order=True)
class Problem:
    """One thing that is wrong with a pipeline, and where it is."""

    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}"


class PipelineError(GoferError):
    """Every problem of one pipeline, in the order of its lines."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(set(problems))
        heading = f"The pipeline has {count(len(self.problems), 'problem')}."
        super().__init__("\n".join([heading, *map(str, self.problems)]))


def quoted(text: str) -> str:
    """Return `text` for a message: on one line, shortened, and in double quotes."""
    return f'"{shorten(one_line(text), 80)}"'


def suggest_choice(typed: str, known: Collection[str]) -> str:
    """Return a sentence that suggests the nearest of `known`, or lists them if none is near."""
    best = nearest(typed[:100], known, least=_LEAST_LIKENESS_PERCENT)
    if best:
        return f"Did you mean {quoted(best[0])}?"
    return f"Choose from {shorten(', '.join(known), 300)}." if known else "None is declared."
