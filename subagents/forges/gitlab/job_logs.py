"""The part of a GitLab job's log that tells why the job failed."""

import re

# Newer runners start a line with its time and stream. A `+` continues the line before.
_CONTINUATION = re.compile(rb"\n\d{4}-\S+Z \w\w[OE]\+")
_LINE_PREFIX = re.compile(rb"^\d{4}-\S+Z \w\w[OE][ +]", re.MULTILINE)
_SECTION_MARK = re.compile(rb"section_(?:start|end):\d+:[\w.-]+(?:\[[^]\n]*\])?\r(?:\x1b\[0K)?")
_SCRIPT = re.compile(
    rb"section_start:\d+:(?:step|build)_script\r.*?section_end:\d+:(?:step|build)_script\r", re.S
)
_VERDICT = re.compile(rb"ERROR: Job failed.*")


def script_part(log: bytes) -> bytes:
    """Return what the job's script printed, and the runner's verdict, without the runner's marks.

    A job that never got to the end of its script keeps its whole log.
    """
    log = _LINE_PREFIX.sub(b"", _CONTINUATION.sub(b"", log))
    script = _SCRIPT.search(log)
    if script:
        log = b"\n".join([script[0], *_VERDICT.findall(log, script.end())])
    return _SECTION_MARK.sub(b"", log)
