"""Whether the lines that people labelled as a log's error are in what the model would be sent."""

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
    name: str
    # The distinct labelled lines, and how many of them each excerpt holds.
    labelled: int
    gofer: int
    tail: int


@dataclass(frozen=True)
class LogEvaluation:
    logs: int
    # The size of each excerpt.
    tokens: int
    # The logs whose labelled lines are all in the excerpt.
    gofer: int
    tail: int
    cases: list[LogCase]


def _cidiff(labels: str, log: str) -> list[str]:
    """Its `E` lines. It counts a lone carriage return as a line's end."""
    spans = re.findall(r"(?m)^\s*E +(\d+)(?:-(\d+))?", labels)
    return _lines_at(re.split("[\r\n]", log), ((int(a), int(b or a)) for a, b in spans))


def _logdx(labels: str, log: str) -> list[str]:
    """The evidence of its critical signals."""
    signals = [
        it for it in json.loads(labels)["required_signals"] if it["importance"] == "critical"
    ]
    return _lines_at(log.split("\n"), (at for it in signals for at in it.get("evidence_lines", ())))


def _lines_at(lines: list[str], spans: Iterable[tuple[int, int]]) -> list[str]:
    return [line for first, last in spans for line in lines[first - 1 : last]]


# By the name of a case's labels: the name of its log, and what reads them.
_LAYOUTS = {"groundtruth": ("fail.log", _cidiff), "ground_truth.json": ("raw.log", _logdx)}


async def evaluate_logs(
    context: Context, folder: Path, progress: Callable[[LogCase], None]
) -> LogEvaluation:
    # Haiku 4.5's room, whichever model is set, so that figures can be compared.
    tokens = Allowance(context).room_in(empty_prompt())
    cases = []
    for labels in await asyncio.to_thread(_find_labels, folder):
        cases.append(await asyncio.to_thread(_judge, folder, labels, tokens, context.redact))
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
    found = ((file, log) for name, (log, _) in _LAYOUTS.items() for file in folder.rglob(name))
    return sorted(file for file, log in found if file.with_name(log).is_file())


def _judge(folder: Path, labels: Path, tokens: int, redact: Redactor) -> LogCase:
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

    def plain(line: str) -> str:
        # As one of many, since a lone line would keep its timestamp.
        cleaned = clean_log(f"{line}\n" * 3)[:-1].rpartition("\n")[2]
        return " ".join(redact(cleaned).split())

    wanted = set(map(plain, labelled)) - {""}

    def held(excerpt: str) -> int:
        sent = "\n".join(map(plain, excerpt.split("\n")))
        return sum(line in sent for line in wanted)

    ours = Log(text, redact).excerpt(tokens).text
    return LogCase(name, len(wanted), held(ours), held(_tail(text, tokens)))


def _tail(text: str, tokens: int) -> str:
    """The last whole lines that fit."""
    kept = []
    for line in reversed(text[-tokens * 4 :].split("\n")):
        tokens = tokens - count_tokens(line) - 1
        if tokens < 0:
            break
        kept.append(line)
    return "\n".join(reversed(kept))
