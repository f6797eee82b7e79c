"""Removal of what CI runners and terminals add to a log. Code and JSON pass unchanged."""

import re

from subagents.base.text import split_into_pieces, strip_colours

# `cat -v` and `gh run view --log` spell out escape codes in this way.
_SPELT_CODE = re.compile(r"\^\[\[[\d;]*[mKG]")
# A code next to a quote does not count: that is the source of a program that prints colours.
_SPELT_COLOUR = re.compile(r"\^\[\[(?<![\"']...)\d[\d;]{0,20}m(?![\"'])")
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
_MOMENT = rf"\d{{4}}[-/]\d\d[-/]\d\d[T ]{_CLOCK}(?:Z| ?[+-]\d\d:?\d\d)?"
# Each pattern starts with the end of the line before, which is far quicker to look for than `^`.
_RUNNER_STAMP = re.compile(
    # `gh` puts the job and the step first; GitLab and Kubernetes put the stream after.
    rf"\n(?:[^\t\n]{{1,200}}\t[^\t\n]{{1,200}}\t)?\ufeff?\d{{4}}-\d\d-\d\dT{_CLOCK}Z"
    r"(?: \d\d[OE][ +]| std(?:out|err) [FP] | |(?=\n))"
)
_PROGRAM_STAMP = re.compile(rf"\n(?:{_MOMENT}|{_CLOCK}|\[(?:{_MOMENT}|{_CLOCK})\]:?) ")
_RUNNER_MARK = re.compile(
    r"\n(?:##\[(?:group|command|section)\]|#\d{1,4} \d{1,5}\.\d{1,3} "
    r"|(?:section_(?:start|end):\d+|travis_(?:fold|time):(?:start|end)):\S+)"
)
_AMOUNT = r"[\d.]{1,12}(?:/[\d.?]{1,12})? ?[kKMG]?i?B"
_BAR = (
    r"(?:(?:remote: )?[A-Z][a-z]+ [a-z]+: +\d{1,3}% \(\d+/\d+\)"
    rf"|(?:Progress \(\d+\): )?{_AMOUNT}(?:[ |]{{1,9}}{_AMOUNT}){{0,20}} *(?=\n)"
    r"|Progress \(\d+\): |\(Reading database \.\.\. "
    r"|[\w :.%/-]{0,80}(?:\d%\||[━█]{5}[━█╸╺ ]{0,200}\d|\[=*> *\] +\d))"
    r"(?![^\n]{0,400}(?i:error|fail|fatal|exception|traceback|killed))[^\n]{0,400}"
)
# This matches every state of a progress bar but the last, which would stay on a screen too.
_REDRAWN = re.compile(rf"\n{_BAR}(?=\n{{1,2}}{_BAR}\n)")
_BAR_CLUES = ("% (", "%|", "Progress (", "B \n", "B  ", "━", "█", "=>", "(Reading")


def clean_log(text: str) -> str:
    """Return a log without colours, timestamps, runners' prefixes and redrawn progress bars.

    This is slow on a large text, so call it off the event loop.
    """
    return "".join(map(_clean_piece, split_into_pieces(strip_colours(text))))


def _clean_piece(piece: str) -> str:
    """Clean a part of a log that starts at the start of a line."""
    if _SPELT_COLOUR.search(piece):
        piece = _SPELT_CODE.sub("", piece)
    # The patterns find a line by the newline before it, so the first line gets one for now.
    text = f"\n{piece}"
    if "\r" in text:
        # Text that a carriage return wrote over may be the error, so it keeps a line of its own.
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if "Z " in text or "Z\n" in text:
        text = _RUNNER_STAMP.sub("\n", text)
    without_stamps, stamp_count = _PROGRAM_STAMP.subn("\n", text)
    # A rare timestamp stays, since it is a program's data or the only time in the log.
    is_over_a_third_stamped = stamp_count > 2 and stamp_count * 3 > text.count("\n")
    if is_over_a_third_stamped:
        text = without_stamps
    text = _RUNNER_MARK.sub("\n", text.replace("\n##[endgroup]\n", "\n"))
    if any(clue in text for clue in _BAR_CLUES):
        text = _REDRAWN.sub("", text)
    return text[1:]
