"""Gofer's GitHub code on `emulate`, an emulator of GitHub that others wrote.

It serves one test of the contract whole. It cannot serve these:

- `test_open_pull_requests_are_listed…`: it has no git, so the head differs and every size is 0.
- `test_only_the_newest_run…` and `test_a_breakage_lies…`: it has no commit statuses.
- `test_a_failed_job_is_found…`: no job can be made to fail, or be given a log.
- `test_what_is_posted…`: a review's comments need the old `position`, and GitHub takes `line`.
  It also answers 404 when a pull request is read as an issue.
- `test_a_comment_on_a_line…`: it has no call for replies, and the same 404.
- `test_a_draft_stays_one…`: it has no GraphQL API.
- `test_a_review_is_asked_only…`: it refuses an unknown reviewer without GitHub's reason.
- `test_a_wrong_token_is_named`: it accepts every token.
- `test_write_access_is_told…`: it has no git server to ask.

The other tests here cover what it does serve of those.
"""

import pytest

from subagents.git.remote import parse_remote
from tests.subagents.forges.test_contract import (  # noqa: F401 - pytest collects these.
    remote,
    test_a_reviewers_last_opinion_holds,
)
from tests.support.emulate import GitHubApp, running_emulator
from tests.support.projects import FILES

# ruff: noqa: F811 - The parameter `remote` is the imported fixture.


@pytest.fixture(scope="module")
def app():
    return GitHubApp()


@pytest.fixture(scope="module")
def emulator(app):
    with running_emulator([app]) as started:
        yield started


@pytest.fixture
def project(emulator, tmp_path, set_env):
    set_env(**emulator.settings())
    return emulator.host(tmp_path / "developer", FILES)


async def test_drafts_forks_and_gofers_own_pull_request_are_told_apart(project, remote):
    project.open_pull("outside", fork=True)
    project.close(project.open_pull("closed"))

    address = await remote.post_pull("fix", "main", "Round up", "It rounds up.")

    pulls = {pull.head: pull for pull in await remote.pulls()}
    assert {head: (one.author, one.draft, one.is_from_fork) for head, one in pulls.items()} == {
        "outside": ("author", False, True),
        "fix": ("gofer", True, False),
    }
    assert pulls["fix"].url == address


async def test_issues_are_read_across_pages_and_take_comments(project, remote):
    for number in range(100):
        project.issue(f"Old {number}")
    await remote.post_issue("New", "It is wrong.")
    project.say(101, "reviewer", "Why?")
    issue = await remote.issue(101, is_pull=False)
    await remote.post_comment(issue, "Because.")

    comments = await remote.comments(issue)

    assert sorted(issue.number for issue in await remote.issues()) == list(range(1, 102))
    assert [(one.author, one.body) for one in comments] == [
        ("reviewer", "Why?"),
        ("gofer", "Because."),
    ]


async def test_an_installations_token_posts_as_the_app(
    emulator, app, project, set_env, new_context
):
    set_env(GITHUB_APP_ID=app.id, GITHUB_APP_KEY=app.private_key)
    forge = await (await new_context()).engine.forges.at(parse_remote(project.url))

    await forge.post_issue("New", "It is wrong.")

    assert (await forge.issue(1, is_pull=False)).author == await forge.account() == "gofer-app[bot]"
