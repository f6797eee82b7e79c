"""Actions on newer versions of Gitea and on Forgejo. These tests run on stand-ins."""

from dataclasses import replace

import pytest

from subagents.forges.facts import ForgeError
from subagents.forges.pages import run_page
from subagents.git.remote import parse_remote
from tests.support.gitea_versions import SHA, running_stand_in

GITEA = ("gitea 1.26", "gitea 1.27")
WITH_JOBS = (*GITEA, "forgejo 16")
WITH_RUNS = (*WITH_JOBS, "forgejo 15")


def on(*versions):
    return pytest.mark.parametrize("server", versions, indirect=True)


@pytest.fixture
async def server(request):
    async with running_stand_in(request.param) as stand_in:
        yield stand_in


@pytest.fixture
async def remote(server, set_env, new_context):
    set_env(GOFER_FORGES=f"{server.url}=gitea", GITEA_TOKEN="a" * 40, no_proxy="127.0.0.1")
    return await (await new_context()).engine.forges.at(parse_remote(f"{server.url}/acme/api"))


def page_of(server, run):
    return run_page(server.url + server.link(run))


def names_of(jobs):
    return [job.name for job in jobs]


@on(*WITH_RUNS, "forgejo 11")
async def test_each_status_of_a_job_has_its_state(server, remote):
    states = {
        "success": "passing",
        "failure": "failing",
        "cancelled": "cancelled",
        "skipped": None,
        "running": "running",
        "waiting": "running",
        "blocked": "waiting",
    }
    for number, status in enumerate(states):
        server.add_run({status: status}, id=70 + number)

    checks = await remote.all_checks(SHA)

    assert [check.state for check in checks] == list(states.values())
    assert {check.event for check in checks} == {"push"}


@on(*WITH_RUNS, "forgejo 11")
async def test_a_job_that_is_blocked_in_a_run_under_way_waits_for_no_person(server, remote):
    server.add_run({"build": "waiting", "unit": "blocked"})

    assert [check.state for check in await remote.all_checks(SHA)] == ["running", "running"]


@on("gitea 1.26", "forgejo 15")
async def test_a_job_that_runs_is_running_though_its_status_still_says_blocked(server, remote):
    server.add_run({"unit": "running"})
    server.descriptions["running"] = "Blocked by required conditions"

    assert (await remote.checks(SHA)).state == "running"


@on(*WITH_RUNS)
async def test_a_tag_that_fails_does_not_turn_the_branch_red(server, remote):
    # Each run's id is the other's number.
    server.add_run({"unit": "success"}, id=2)
    server.add_run({"publish": "failure"}, id=1, ref="refs/tags/v1")

    assert (await remote.checks(SHA, "main")).state == "passing"
    assert (await remote.checks(SHA)).failing == ("CI / publish (push)",)
    assert not any(job.has_failed for job in await remote.jobs_of_commit(SHA, "main"))


@on(*WITH_JOBS)
async def test_a_failed_job_is_found_with_its_log(server, remote):
    server.add_run({"lint": "success", "unit": "failure", "docs": "cancelled"})

    [job] = [job for job in await remote.jobs_of_commit(SHA, "main") if job.has_failed]

    assert (job.name, job.run, job.sha) == ("unit", 70, SHA)
    assert (job.step and job.step.name) == ("Test" if server.version in GITEA else None)
    assert await remote.job_log(job) == b"The log of unit."


@on(*WITH_JOBS)
async def test_an_address_names_its_own_run_where_ids_and_numbers_overlap(server, remote):
    first = server.add_run({"first": "failure"}, id=2)
    second = server.add_run({"second": "failure"}, id=3)

    assert names_of(await remote.jobs_of_run(page_of(server, first))) == ["first"]
    assert names_of(await remote.jobs_of_run(page_of(server, second))) == ["second"]
    with pytest.raises(ForgeError, match="has no run 9 among"):
        await remote.jobs_of_run(replace(page_of(server, first), run=9))


@on(*WITH_JOBS)
async def test_the_job_in_an_address_comes_first(server, remote):
    run = server.add_run({"lint": "failure", "unit": "failure"})
    page = page_of(server, run)
    in_address = int(server.link(run, run.jobs[1]).rpartition("/")[2])

    assert names_of(await remote.jobs_of_run(replace(page, job=in_address))) == ["unit", "lint"]
    with pytest.raises(ForgeError, match="has no job 2 in run 1"):
        await remote.jobs_of_run(replace(page, run=1, job=2))


@on("gitea 1.26")
async def test_an_address_from_before_the_upgrade_still_names_its_run(server, remote):
    page = page_of(server, server.add_run({"first": "failure"}, id=2))
    server.add_run({"second": "failure"}, id=3)

    assert names_of(await remote.jobs_of_run(replace(page, run=1))) == ["first"]
    assert names_of(await remote.jobs_of_run(replace(page, run=2, job=0))) == ["second"]


@on("gitea 1.27")
async def test_the_address_of_an_attempt_gives_that_attempts_jobs(server, remote):
    run = server.add_run({"unit": "success"})

    jobs = await remote.jobs_of_run(run_page(f"{server.url}{server.link(run)}/attempts/1"))

    assert names_of(jobs) == ["first attempt"]


@on("forgejo 11", "forgejo 15")
async def test_a_server_that_gives_no_jobs_says_so_with_the_fix(server, remote):
    run = server.add_run({"unit": "failure"})
    fix = "Forgejo 16. Upgrade the server, or download the log"

    assert (await remote.checks(SHA, "main")).state == "failing"
    with pytest.raises(ForgeError, match=fix):
        await remote.jobs_of_commit(SHA, "main")
    with pytest.raises(ForgeError, match=fix):
        await remote.jobs_of_run(page_of(server, run))


@on("forgejo 11", "forgejo 15")
async def test_another_ci_services_failure_needs_no_jobs(server, remote):
    server.add_run({"unit": "success"})
    server.other_statuses = [{"context": "woodpecker", "status": "failure", "description": ""}]

    assert await remote.jobs_of_commit(SHA, "main") == []


@on(*GITEA)
async def test_gitea_starts_failed_jobs_again(server, remote):
    run = server.add_run({"unit": "failure"})
    [job] = await remote.jobs_of_commit(SHA)

    assert remote.can_rerun
    assert await remote.rerun_failed_jobs(job.run) == server.url + server.link(run)
    assert server.reruns == [70]
    server.may_rerun = False
    with pytest.raises(ForgeError, match="write access to Actions"):
        await remote.rerun_failed_jobs(job.run)


@on("forgejo 16")
async def test_forgejo_leaves_a_rerun_to_a_person(server, remote):
    server.add_run({"unit": "failure"})
    [job] = await remote.jobs_of_commit(SHA)

    assert not remote.can_rerun
    with pytest.raises(ForgeError, match="Press Re-run"):
        await remote.rerun_failed_jobs(job.run)
