"""The plain words for git's complaints."""

from pathlib import Path

import pytest

from subagents.git.command import explain_failure


@pytest.mark.parametrize(
    ("complaint", "words"),
    [
        ("fatal: could not read Username for 'https://git.corp': No such device", "sign-in"),
        ("fatal: Could not read from remote repository.", "sign-in"),
        ("error: Could not read 1d8b53f782570b56296d7682cbbf104b6737e805", "git fsck"),
    ],
)
def test_a_remote_that_wants_a_sign_in_is_not_called_corrupt(complaint, words):
    assert words in explain_failure(complaint, Path("/api"))
