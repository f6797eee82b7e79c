import pytest

from subagents.base.errors import UsageError
from subagents.conversations.unattended.task_list import parse_tasks


def test_lines_and_arrays_give_the_same_tasks():
    tasks = ["[api] fix it", "say {hi}"]
    assert parse_tasks("t", " [api] fix it \n\n say {hi}\n") == tasks
    assert parse_tasks("t", '\n[\n "[api] fix it", "say {hi} "]') == tasks
    assert parse_tasks("t", '```json\n["[api] fix it", "say {hi}"]\n```') == tasks


def test_a_file_named_as_json_must_be_json():
    with pytest.raises(UsageError, match="not valid JSON at line 1"):
        parse_tasks("Tasks.JSON", '// exported\n["one"]')


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (" \n", "has no task"),
        ("[]", "has no task"),
        ('["one", "two"', "not valid JSON at line 1"),
        ("['one']", "not valid JSON"),
        ('["one", " "]', "Task 2"),
        ("[1, 2]", "Task 1"),
        ('[1, "two"]', "Task 1"),
        ('[null, "two"]', "Task 1"),
        ('[{"task": "one"}]', "Task 1"),
        ('{"tasks": ["one"]}', "must be an array"),
        pytest.param("[" * 100_000, "must be an array|not valid JSON", id="nested"),
    ],
)
def test_a_broken_array_is_never_sent_as_lines(text, complaint):
    with pytest.raises(UsageError, match=complaint):
        parse_tasks("tasks", text)
