"""A push or a pull request that fails says why, and what has reached the forge."""

import threading

import pytest

from subagents.checkouts.origin import describe_failed_push
from tests.support.forge import refusal
from tests.support.mirrors import branch
from tests.support.pushing import OPEN, change, only_pull

pytestmark = pytest.mark.usefixtures("open_profile", "writing")


def is_new_pull(request):
    return request.path.endswith("/pulls") and bool(request.body)


def fail_after_acting(forge, is_it):
    """Have the forge do what such a request asks, and then answer 502."""
    answer = forge.answer

    def answer_badly(request, headers, body):
        reply = answer(request, headers, body)
        return refusal(502, "Bad Gateway") if is_it(request) else reply

    forge.answer = answer_badly


async def test_a_hooks_message_is_passed_on(github, turn):
    hook = "#!/bin/sh\necho 'Commits must name a ticket, as in PAY-12.' >&2\nexit 1\n"
    github.repo.write({".git/hooks/pre-receive": hook})
    (github.repo.path / ".git/hooks/pre-receive").chmod(0o755)

    said = describe_failed_push(await turn(change(3, "up()"), OPEN))

    assert said.startswith("Not pushed: ") and "Commits must name a ticket, as in PAY-12" in said


async def test_a_branch_called_gofer_is_named_as_the_cause(mirrored, turn):
    branch(mirrored.repo, "gofer", {"theirs": "1\n"})
    mirrored.push("gofer")

    assert "rename or delete that branch" in await turn(change(3, "up()"), OPEN)


@pytest.mark.parametrize(
    "is_it", [is_new_pull, lambda request: request.path.endswith("/git-receive-pack")]
)
async def test_what_the_forge_took_before_it_failed_counts(github, forge, turn, is_it):
    fail_after_acting(forge, is_it)

    said = await turn(change(3, "up()"), OPEN)

    assert said.startswith(f"Opened {only_pull(github)[0]['html_url']}")


async def test_a_branch_that_was_pushed_is_never_said_not_to_be(github, forge, turn):
    forge.interfere = lambda request: is_new_pull(request) and refusal(502, "Bad Gateway")

    for calls in ([change(3, "up()"), OPEN], [OPEN]):
        assert describe_failed_push(await turn(*calls)).startswith("Pushed, but not finished: ")

    forge.interfere = lambda request: None
    assert "Opened" in await turn(OPEN)
    only_pull(github)


async def test_a_forge_that_goes_down_during_the_push_leaves_it_open(github, forge, turn):
    def go_down_at_the_push(request):
        if request.path.endswith("/git-receive-pack"):
            forge.interfere = lambda request: refusal(502, "Bad Gateway")
            return forge.interfere(request)
        return None

    forge.interfere = go_down_at_the_push

    assert describe_failed_push(await turn(change(3, "up()"), OPEN)).startswith("Perhaps pushed: ")


async def test_a_push_that_hangs_names_the_time_limit_that_counts(github, forge, turn, set_env):
    set_env(GOFER_MIRROR_TIMEOUT=2)
    release = threading.Event()

    def hang_at_the_push(request):
        if request.path.endswith("/git-receive-pack"):
            release.wait(60)
            return refusal(503, "Down")
        return None

    forge.interfere = hang_at_the_push
    said = await turn(change(3, "up()"), OPEN)
    release.set()

    assert "raise GOFER_MIRROR_TIMEOUT" in said
