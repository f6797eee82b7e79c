"""Cuts a log that is too long to send whole down to its errors and its end."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import islice

from subagents.base.logs import clean_log
from subagents.base.text import Lines, plain_spaces, split_into_pieces
from subagents.inputs.lines import quote_match
from subagents.inputs.logs.signs import ErrorLines, SignOnLine, find_errors, find_sign, shape_of
from subagents.runner.sizing import CHARACTERS_PER_TOKEN, count_tokens
from subagents.secrets.redaction import Redactor

# What a runner says when a step fails. Uploads and cleaning up may follow for thousands of lines.
_STEP_END = re.compile(
    r"\n(?:##\[error\]|Error: Process completed|ERROR: Job failed|Exited with code"
    r'|The command ".{1,500}" (?:failed and )?exited with [1-9])'
)
# A service's or a level's name may stand before each line of a trace.
_LABEL = re.compile(r"[\w.-]{1,40} +\| |\[[A-Z]{4,7}\] |[\w@/.-]{1,40}:[\w:-]{1,20}: ")
_TRACE_LINE = re.compile(r"\s|$|at |goroutine |Caused by|#\d+ |E |[\w./*()]+\(.*\)$|\d+ +\|")
# pytest and `go test -v` give their verdict below what they have to say.
_VERDICT = re.compile(r"\s*--- FAIL|E   ")
_TEST_START = re.compile(r"=== RUN|_+ .* _+$")
_MOST_LINE_WIDTH = 1000
# A message often has its cause at the end of a line this long, so even a small excerpt keeps one.
_MESSAGE_WIDTH = 200
_LONGEST_TRACE = 2000
_LONGEST_WALK = 20_000
_GAP_TOKENS = 10
_NOTE_TOKENS = 14
# Fewer repeated tokens than this are sent again, so that a block reads as it was written.
_SHORT_REPEAT_TOKENS = 40
_SHORT_REPEAT_LINES = 8
# A line gets a note of its repeats only if it has more of them, and more characters, than these.
_FEW_REPEATS = 2
_TRIVIAL_LINE_WIDTH = 15
# GitHub names the job within this many lines of the log's start.
_TITLE_LINES = 200
# Only this much of a line is examined for whether it belongs to a trace.
_LINE_START_WIDTH = 200
# These are the sizes, in lines, of the parts of an error's block.
_MESSAGE_LINES = 5
_TRACE_END_LINES = 10
_LEAD_UP_LINES = 4
_TEST_OUTPUT_LINES = 40
_TRACE_START_LINES = 30


@dataclass(frozen=True)
class Excerpt:
    """The part of a log that is sent to a model."""

    # The text is redacted, and has a mark for every gap.
    text: str
    # Completes "Not read: …"; empty when it is whole.
    left_out: str = ""


class Log:
    """A cleaned log, from which excerpts are taken.

    It is slow on a large text, so use it off the event loop.
    """

    def __init__(self, text: str, redact: Redactor) -> None:
        self.text = clean_log(text)
        self._redact = redact
        lines = Lines(self.text.rstrip("\n"))
        self._lines = lines
        # A long line is slow to search, and is needed both to rank the errors and to quote them.
        self._sign_on_line = lru_cache(lambda number: find_sign(plain_spaces(lines[number])))

    def excerpt(self, tokens: int, *, with_start: bool = True) -> Excerpt:
        """Return the whole log if it fits in `tokens`, else its errors and its end.

        `with_start` adds the first lines, which tell a reader what kind of log it is.
        """
        if len(self.text) <= tokens * CHARACTERS_PER_TOKEN:
            whole_log = self._redact(self.text)
            if count_tokens(whole_log) <= tokens:
                return Excerpt(whole_log)
        line_count = len(self._lines)
        # Lines are cut to this many characters. In a log of few lines, each may be wider.
        width = max(min(_MOST_LINE_WIDTH, tokens // 4), tokens // line_count)
        width = max(width, min(_MESSAGE_WIDTH, tokens * 2))
        chosen = self._choose_lines(tokens, width, with_start=with_start)
        text = "\n".join(chosen.with_gaps())
        if len(chosen.lines) < line_count:
            where = "away from the errors and the end" if self._errors.repeats else "before the end"
            return Excerpt(
                text, f"{line_count - len(chosen.lines):,} of {line_count:,} lines, {where}"
            )
        if any(len(line) > width for line in self._lines):
            return Excerpt(text, "parts of long lines")
        return Excerpt(text)

    def _choose_lines(self, tokens: int, width: int, *, with_start: bool) -> "_ChosenLines":
        """Choose lines in rounds, the most telling first, each cut to `width` characters.

        A round's limit is the share of `tokens` that the whole excerpt may have reached after it.
        """
        line_count = len(self._lines)
        errors = self._errors
        chosen = _ChosenLines(self._lines, self._redact, width, errors.repeats, self._sign_on_line)
        ending = self._backwards_from_step_end()

        def keep_blocks(error_lines: list[int], limit: float, parts: int) -> None:
            """Keep the first `parts` parts of each error's block, up to `limit` tokens in all."""
            for number in error_lines:
                if chosen.tokens > limit - _GAP_TOKENS * 3:
                    break
                # No single error may take most of the excerpt in one round.
                block_limit = min(limit, chosen.tokens + tokens * 0.4)
                for part in islice(self._block_parts(number), parts):
                    chosen.add(part, block_limit)

        # First come the failing step's last lines, and the names of the job and the step.
        chosen.add(ending[:1], tokens)
        chosen.add(ending, tokens * 0.2, alike=3)
        chosen.add(self._titles(), tokens * 0.25)
        # Each error gets its first lines before any gets all of its own.
        keep_blocks(errors.likely, tokens * 0.5, parts=1)
        keep_blocks(errors.likely, tokens * 0.8, parts=4)
        keep_blocks(errors.likely, tokens * 0.8, parts=5)
        # Then come more of the step's end, the doubtful errors, and the log's first lines.
        chosen.add(ending[:150], min(tokens * 0.9, chosen.tokens + tokens * 0.25), alike=3)
        keep_blocks(errors.doubtful, tokens * 0.9, parts=4)
        if with_start:
            chosen.add(range(min(line_count, 3)), tokens * 0.93)
        # What room is left goes to the step's end, and at last to what follows the step.
        chosen.add(ending, tokens, alike=3)
        chosen.add(ending, tokens)
        chosen.add(range(self._step_end, min(line_count, self._step_end + _LONGEST_WALK)), tokens)
        return chosen

    @cached_property
    def _errors(self) -> ErrorLines:
        return find_errors(self.text, self._step_end, self._sign_on_line)

    @cached_property
    def _step_end(self) -> int:
        """Return the number of the last line that says a step failed, or else of the last line."""
        last = len(self._lines) - 1
        start = 0
        for piece in split_into_pieces(self.text):
            matches = list(_STEP_END.finditer(f"\n{piece}"))
            if matches:
                last = start + piece.count("\n", 0, matches[-1].start())
            start += piece.count("\n")
        return last

    def _backwards_from_step_end(self) -> range:
        return range(self._step_end, max(-1, self._step_end - _LONGEST_WALK), -1)

    def _titles(self) -> Iterator[int]:
        """Yield the lines in which GitHub names the job, and the command of the failing step."""
        top = range(min(_TITLE_LINES, len(self._lines)))
        for title, numbers in (
            ("Complete job name: ", top),
            ("Run ", self._backwards_from_step_end()),
        ):
            for number in numbers:
                if number < len(self._lines) and self._lines[number].startswith(title):
                    yield number
                    break

    def _block_parts(self, error: int) -> Iterator[range]:
        """Yield the line numbers around the error on line `error`, in parts, the most useful first.

        They are the error's start, the end of its trace, its lead-up, more of its start, and all of
        it.
        """
        end = error + 1
        limit = min(len(self._lines), error + _LONGEST_TRACE)
        # The block grows while one of the next two lines looks like a trace, so one unindented line
        # does not end it. Near the error it looks further, since a message may have a few lines.
        while any(
            map(self._continues_trace, range(end, min(limit, max(end + 2, error + _MESSAGE_LINES))))
        ):
            end += 1
        start = max(0, error - _LEAD_UP_LINES)
        if _VERDICT.match(self._without_label(error)):
            # A test's verdict comes below its output, so the lead-up goes back to the test's start.
            above = range(error - 1, max(-1, error - _TEST_OUTPUT_LINES), -1)
            for number in above:
                if _TEST_START.match(self._without_label(number)):
                    start = number
                    break
        last = min(end + 1, len(self._lines) - 1)
        yield range(error, min(last + 1, error + _MESSAGE_LINES))
        yield range(last, max(error, last - _TRACE_END_LINES), -1)
        yield range(error - 1, start - 1, -1)
        yield range(error, min(last + 1, error + _TRACE_START_LINES))
        yield range(error, last + 1)

    def _continues_trace(self, number: int) -> bool:
        return bool(_TRACE_LINE.match(self._without_label(number)))

    def _without_label(self, number: int) -> str:
        """Return the start of a line, without a service's or level's name before it."""
        line = plain_spaces(self._lines[number][:_LINE_START_WIDTH])
        label = _LABEL.match(line)
        return line[label.end() :] if label else line


def failing_lines(
    output: str, redact: Redactor, tokens: int = 250, *, most_characters: int | None = None
) -> str:
    """Return the errors and the end of a test run's output, in at most `tokens` tokens.

    To fit in `most_characters`, fewer lines are chosen: cutting the text would lose its end.
    """
    log = Log(output, redact)
    while True:
        text = log.excerpt(tokens, with_start=False).text.strip("\n")
        if most_characters is None or len(text) <= most_characters or tokens <= _GAP_TOKENS:
            return text
        tokens = tokens * 4 // 5


class _ChosenLines:
    """The lines chosen for an excerpt so far. Lines that repeat them are counted instead."""

    def __init__(
        self,
        lines: Lines,
        redact: Redactor,
        width: int,
        repeats: dict[int, int],
        sign_on_line: SignOnLine,
    ) -> None:
        self.lines: dict[int, str] = {}
        self.tokens = _GAP_TOKENS
        self._all_lines = lines
        self._redact = redact
        self._width = width
        self._repeats = repeats
        self._sign_on_line = sign_on_line
        self._quote = cache(self._quote_line)
        self._texts: set[str] = set()
        self._shapes: Counter[int] = Counter()

    def add(self, numbers: Iterable[int], limit: float, alike: int | None = None) -> None:
        """Choose these lines in order, until the excerpt would exceed `limit` tokens.

        Repeats of chosen lines are skipped, unless they are few and short. With `alike`, only that
        many are chosen of the lines that differ just in their digits.
        """
        repeated_lines: list[int] = []
        for number in numbers:
            line = self._all_lines[number][: self._width * 2]
            is_new = number not in self.lines
            is_common = alike is not None and self._shapes[shape_of(line)] >= alike
            if is_new and (line in self._texts or is_common):
                repeated_lines.append(number)
                continue
            # A short run of repeats is chosen along with this line, and a long one is left out.
            if repeated_lines and not self._is_short(repeated_lines):
                repeated_lines = []
            if not self._keep_all([*repeated_lines, number], limit):
                return
            repeated_lines = []
        if self._is_short(repeated_lines):
            self._keep_all(repeated_lines, limit)

    def _keep_all(self, numbers: list[int], limit: float) -> bool:
        """Choose lines until one does not fit, and return whether all of them did."""
        return all(self._keep(number, limit) for number in numbers)

    def _is_short(self, numbers: list[int]) -> bool:
        """Return whether these repeated lines are so short that they may as well be sent again."""
        texts = (self._all_lines[number][: self._width] for number in numbers)
        return (
            len(numbers) < _SHORT_REPEAT_LINES
            and sum(map(count_tokens, texts)) < _SHORT_REPEAT_TOKENS
        )

    def _keep(self, number: int, limit: float) -> bool:
        """Choose one line if the excerpt then stays within `limit`; return whether it does."""
        if number in self.lines:
            return True
        line = self._all_lines[number]
        quoted = self._quote(number)
        neighbours = (number - 1 in self.lines) + (number + 1 in self.lines)
        # A line with no chosen neighbour opens a gap, and a line with two closes one.
        cost = count_tokens(quoted) + 1 + _GAP_TOKENS * (1 - neighbours)
        repeats = self._repeats.get(number, 0)
        if repeats > _FEW_REPEATS and len(line) > _TRIVIAL_LINE_WIDTH:
            quoted += f" [and {repeats:,} more like it]"
            cost += _NOTE_TOKENS
        if self.tokens + cost > limit:
            return False
        self.lines[number] = quoted
        self.tokens += cost
        self._texts.add(line[: self._width * 2])
        self._shapes[shape_of(line[: self._width * 2])] += 1
        return True

    def _quote_line(self, number: int) -> str:
        """Return a line without secrets. A long one is cut down to the part that names an error."""
        line = self._all_lines[number]
        width = self._width
        focus = None
        if len(line) > width:
            focus = self._sign_on_line(number)
            # In a log that has errors, a long line that names none is a command or a list, and
            # so gets a fifth of the width. `_repeats` has an entry for every error.
            if focus is None and self._repeats:
                width = max(width // 5, min(width, _MESSAGE_WIDTH))
        return quote_match(line, self._redact, width, focus)

    def with_gaps(self) -> Iterator[str]:
        """Yield the chosen lines in order, with a mark wherever lines were left out."""
        previous = -1
        total = len(self._all_lines)
        for number in (*sorted(self.lines), total):
            if number - previous > 1:
                yield f"[{number - previous - 1} lines left out]"
            if number < total:
                yield self.lines[number]
            previous = number
