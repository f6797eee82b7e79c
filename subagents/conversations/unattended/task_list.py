"""A file of tasks: one on each line, or a JSON array of strings."""

import json
import re

from subagents.base.errors import UsageError

# A line such as `[api] fix the build` opens with a bracket too.
_LOOKS_LIKE_JSON = re.compile(
    r"""\[\s*(?:["'“{\[\]]|$)|\[\s*(?:-?[\d.]+|null|true|false)\s*(?:,|\]$)|\{\s*["}]"""
)
_FENCED = re.compile(r"```\w*\n(.*)```", re.DOTALL)


def parse_tasks(name: str, text: str) -> list[str]:
    """Return the tasks in the `text` of the file `name`, or raise UsageError if there is none."""
    text = text.strip()
    fenced = _FENCED.fullmatch(text)
    if fenced:
        text = fenced[1].strip()
    is_json = _LOOKS_LIKE_JSON.match(text) or (text and name.lower().endswith(".json"))
    if is_json:
        tasks = _from_json(name, text)
    else:
        tasks = [line for line in re.split(r"[\r\n]+", text) if line.strip()]
    if not tasks:
        raise UsageError(f"{name} has no task. Write one on each line, or a JSON array of strings.")
    return [task.strip() for task in tasks]


def _from_json(name: str, text: str) -> list[str]:
    """Return a JSON array's tasks, or raise a UsageError that says what is wrong with it."""
    try:
        tasks = json.loads(text)
    except json.JSONDecodeError as error:
        raise UsageError(
            f"{name} is not valid JSON at line {error.lineno}, column {error.colno} ({error.msg}). "
            'Write ["one task", "another"].'
        ) from None
    except (RecursionError, ValueError):
        tasks = None
    if not isinstance(tasks, list):
        raise UsageError(f'{name} must be an array of strings, as in ["one task", "another"].')
    for number, task in enumerate(tasks, 1):
        if not isinstance(task, str) or not task.strip():
            raise UsageError(f"Task {number} in {name} must be a string that says what to do.")
    return tasks
