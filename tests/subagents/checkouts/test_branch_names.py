"""The names of Gofer's branches."""

import pytest

from subagents.checkouts.topic import new_branch_name


@pytest.mark.parametrize(
    ("request_text", "topic"),
    [
        ("fix https://git.example.com/acme/api/issues/12 and open a PR", "fix-issues-12"),
        ("https://ci.example.com/runs/7?key=abc shows a refund bug", "shows-refund-bug"),
        ("https://ci.example.com/runs/7", "work"),
    ],
)
def test_a_branch_is_not_named_after_a_links_host(request_text, topic):
    assert new_branch_name(request_text).rpartition("-")[0] == f"gofer/{topic}"
