"""A failure that the sandbox caused says so, and does not count against the code."""

import socket

import pytest

from tests.support.projects import configure
from tests.support.tools import run_with

pytestmark = pytest.mark.usefixtures("open_profile")


@pytest.fixture
def verdict(make_repo, new_context):
    async def run_tests(**table):
        make_repo("api", {"locked": ""})
        configure(**table)
        async with run_with(await new_context()) as agent:
            return (await agent.call("run_tests")).text.splitlines()[0]

    return run_tests


async def test_a_refused_host_is_named_with_its_setting(sandbox, verdict, registry):
    said = await verdict(setup=f"curl -fsS {registry.url}", test="true")
    assert said.startswith("Tests not run: the setup failed")
    assert f"refused to connect to {registry.host}" in said
    assert "setup_hosts" in said
    assert registry.requests == []


async def test_an_allowed_host_that_is_down_is_named(sandbox, verdict, set_env):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{not_listening.getsockname()[1]}"
        set_env(GOFER_SETUP_HOSTS=host)
        said = await verdict(setup=f"curl -fsS https://{host}", test="true")
    assert said.startswith("Tests not run: the setup failed")
    assert f"could not reach {host}. Try again later" in said


async def test_a_write_outside_the_run_is_put_down_to_the_sandbox(each_sandbox, verdict):
    said = await verdict(test="touch /usr/made-by-a-test")
    assert said.startswith("Tests not run")
    assert "kept this command from /usr/made-by-a-test" in said


async def test_a_test_that_needs_the_network_is_put_down_to_the_sandbox(sandbox, verdict):
    said = await verdict(test="curl -sS http://packages.invalid")
    assert said.startswith("Tests not run")
    assert "no network" in said


@pytest.mark.parametrize(
    "test",
    [
        "./locked",
        "$PWD/locked",
        "no-such-program",
        "echo 'open file: not found'; false",
        "echo 'GET /api/admin: permission denied'; false",
        "echo '    raise OSError(\"Network is unreachable\")'; false",
    ],
)
async def test_the_codes_own_failure_is_not_excused(sandbox, verdict, test):
    assert (await verdict(test=test)).startswith("Tests failed")


async def test_tests_get_the_repositorys_variables_and_services(sandbox, verdict):
    test = "[ $FLAVOUR = plum ] && [ $REDIS_URL = redis://127.0.0.1:6379/0 ] && redis-cli ping"
    said = await verdict(test=test, env={"FLAVOUR": "plum"}, services=["redis"])
    assert said.startswith("Tests passed")
