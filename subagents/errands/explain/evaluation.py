"""Measures whether the lines that people labelled as a log's error reach the model."""

import asyncio
import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from subagents.base.errors import UsageError
from subagents.base.logs import clean_log
from subagents.base.text import decode, readable
from subagents.engine import Context
from subagents.errands.explain import empty_prompt
from subagents.inputs.logs import Log
from subagents.inputs.material import check_size, from_text
from subagents.runner.allowance import Allowance
from subagents.runner.sizing import count_tokens
from subagents.secrets.redaction import Redactor


@dataclass(frozen=True)
class LogCase:
    """The result for one log: Gofer's excerpt, compared with a plain tail of the same size."""

    name: str
    # The distinct labelled lines, and how many of them each excerpt holds.
    labelled: int
    gofer: int
    tail: int


@dataclass(frozen=True)
class LogEvaluation:
    """The results for a whole data set of logs."""

    logs: int
    # The size of each excerpt.
    tokens: int
    # The logs whose labelled lines are all in the excerpt.
    gofer: int
    tail: int
    cases: list[LogCase]


def _read_cidiff_labels(labels: str, log: str) -> list[str]:
    """Return the lines that CiDiff marks with `E`.

    CiDiff counts a lone carriage return as a line's end.
    """
    spans = re.findall(r"(?m)^\s*E +(\d+)(?:-(\d+))?", labels)
    return _lines_at(
        re.split("[\r\n]", log), ((int(first), int(last or first)) for first, last in spans)
    )


def _read_logdx_labels(labels: str, log: str) -> list[str]:
    """Return the lines that LogDx gives as evidence of its critical signals."""
    spans = []
    for signal in json.loads(labels)["required_signals"]:
        if signal["importance"] == "critical":
            spans += signal.get("evidence_lines", ())
    return _lines_at(log.split("\n"), spans)


def _lines_at(lines: list[str], spans: Iterable[tuple[int, int]]) -> list[str]:
    return [line for first, last in spans for line in lines[first - 1 : last]]


# For each name that a case's labels may have, this has its log's name and the labels' reader.
_LAYOUTS = {
    "groundtruth": ("fail.log", _read_cidiff_labels),
    "ground_truth.json": ("raw.log", _read_logdx_labels),
}


async def evaluate_logs(
    context: Context, folder: Path, progress: Callable[[LogCase], None]
) -> LogEvaluation:
    """Measure every labelled log below `folder`, and call `progress` after each."""
    # The room is Haiku 4.5's whichever model is set, so that figures can be compared.
    tokens = Allowance(context).room_in(empty_prompt())
    cases = []
    for labels in await asyncio.to_thread(_find_labels, folder):
        cases.append(await asyncio.to_thread(_measure_case, folder, labels, tokens, context.redact))
        progress(cases[-1])
    judged = [case for case in cases if case.labelled]
    if not judged:
        raise UsageError(
            f"{readable(str(folder))} has no labelled log. Give a folder whose cases each hold "
            "fail.log and groundtruth (CiDiff), or raw.log and ground_truth.json (LogDx)."
        )
    gofer = sum(case.gofer == case.labelled for case in judged)
    tail = sum(case.tail == case.labelled for case in judged)
    return LogEvaluation(len(judged), tokens, gofer, tail, cases)


def _find_labels(folder: Path) -> list[Path]:
    """Return the files of labels below `folder` that have their log beside them."""
    files = []
    for labels_name, (log_name, _) in _LAYOUTS.items():
        files += [file for file in folder.rglob(labels_name) if file.with_name(log_name).is_file()]
    return sorted(files)


def _measure_case(folder: Path, labels: Path, tokens: int, redact: Redactor) -> LogCase:
    """Count the labelled lines of one log that Gofer's excerpt holds, and that its tail holds."""
    log_name, read_labels = _LAYOUTS[labels.name]
    name = readable(str(labels.parent.relative_to(folder.parent)))
    try:
        check_size(f"{name}/{log_name}", labels.with_name(log_name).stat().st_size)
        text = decode(labels.with_name(log_name).read_bytes())
        labelled = read_labels(decode(labels.read_bytes()), text)
    except OSError as error:
        raise UsageError(f"Cannot read {name}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError):
        raise UsageError(f"{name}/{labels.name} is damaged. Mend it, or remove it.") from None
    text = from_text(log_name, text).text

    def normalise(line: str) -> str:
        # `clean_log` removes timestamps only if three or more lines have one, so it is given three
        # copies of the line, and the last is taken.
        cleaned = clean_log(f"{line}\n" * 3)[:-1].rpartition("\n")[2]
        return " ".join(redact(cleaned).split())

    labelled_lines = set(map(normalise, labelled)) - {""}

    def count_held(excerpt: str) -> int:
        sent = "\n".join(map(normalise, excerpt.split("\n")))
        return sum(line in sent for line in labelled_lines)

    gofers_excerpt = Log(text, redact).excerpt(tokens).text
    return LogCase(
        name, len(labelled_lines), count_held(gofers_excerpt), count_held(_tail(text, tokens))
    )


def _tail(text: str, tokens: int) -> str:
    """Return the last whole lines that fit in `tokens`."""
    last_lines = []
    for line in reversed(text[-tokens * 4 :].split("\n")):
        tokens -= count_tokens(line) + 1
        if tokens < 0:
            break
        last_lines.append(line)
    return "\n".join(reversed(last_lines))
