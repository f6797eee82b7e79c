"""An hour of polling 50 repositories with 500 open pull requests, and `/prs` beside `/gitstatus`.

GitHub counts every request against its limit of 5,000 an hour, except those answered with 304.
"""

import asyncio
import os
import random
import re
import tempfile
import time
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median
from unittest.mock import patch

from subagents.team.pulls import boards
from tests.support import github_api
from tests.support.chat import appears
from tests.support.forge import Forge
from tests.support.mirrors import mirror_of
from tests.support.projects import propose, push_to
from tests.support.team import running_team, shown

REPOSITORIES, PULLS, LIMIT = 50, 10, 5000
ROUND, ROUNDS, TIMINGS = timedelta(minutes=2), 30, 15
# In each round. Three checks follow every push, and one of them ends in each of the next rounds.
PUSHES, REVIEWS, MERGES, CHECKS = 2, 1, 1, ("lint", "unit", "build")


class Team:
    """People at work, by a clock of their own."""

    def __init__(self, forge):
        self.now, self._random, self._ending = (
            datetime.now(UTC),
            random.Random(1),
            defaultdict(list),
        )
        self.projects = [forge.host(f"acme/r{number}") for number in range(REPOSITORIES)]

    def stamp(self, days_ago=0):
        return (self.now - timedelta(days=days_ago)).strftime("%Y-%m-%dT%H:%M:%SZ")

    def open_pulls(self):
        """Up to two weeks old, and one in five red."""
        for project in self.projects:
            project.protect(approvals=1, checks=("unit",))
            project.run("main", dict.fromkeys(CHECKS, "success"))
            for number in range(PULLS):
                pull = project.numbered(propose(project, f"b{number}"))
                project.ask(pull["number"], "reviewer")
                project.run(f"b{number}", {"unit": "success" if number % 5 else "failure"})
                pull["created_at"] = pull["updated_at"] = self.stamp(self._random.uniform(0, 14))

    def work(self):
        self.now += ROUND
        for job_or_run in self._ending.pop(self.now, ()):
            job_or_run |= {"status": "completed", "conclusion": "success"}
        for project in self._random.sample(self.projects, PUSHES):
            self._push(project, f"b{self._random.randrange(PULLS)}")
        for project in self._random.sample(self.projects, MERGES):
            self._push(project, "main")
        for project in self._random.sample(self.projects, REVIEWS):
            project.review(self._random.randint(1, PULLS), "reviewer", "APPROVED")

    def _push(self, project, branch):
        push_to(project, branch, {f"{branch}.log": self.stamp()})
        project.run(branch, dict.fromkeys(CHECKS))
        for rounds, job in enumerate(project.jobs[-len(CHECKS) :], 1):
            self._ending[self.now + rounds * ROUND].append(job)
        self._ending[self.now + len(CHECKS) * ROUND].append(project.runs[0])
        # GitHub's list holds the whole repository, so that any push changes its ETag.
        project.pulls[0]["base"]["repo"]["pushed_at"] = self.stamp()


def kind_of(request):
    """Return a request's path within its repository, without numbers and commits."""
    return re.sub(r"\b[0-9a-f]{40}\b|\b\d+\b", "N", request.path.split("/", 6)[-1])


def report(case, forge):
    requests = forge.api_requests()
    kinds = Counter(kind_of(request) for request in requests if request.status != 304)
    counted = kinds.total()
    profile = ", ".join(f"{kind} {number}" for kind, number in kinds.most_common())
    figures = f"{len(requests):,} | {counted:,} | {counted / LIMIT:.1%}"
    print(f"| {case} | {figures} | {profile} |", flush=True)
    forge.seen.clear()


async def timed(team, command, expecting):
    started = time.perf_counter()
    reply = await team.slash(command)
    seconds = time.perf_counter() - started
    assert expecting in shown(reply), shown(reply)
    return seconds


async def measure(forge):
    people = Team(forge)
    people.open_pulls()

    async def an_hour(case):
        for _ in range(ROUNDS):
            people.work()
            await team.make_round("forges")
        report(case, forge)

    with (
        patch.object(boards, "now", lambda: people.now),
        patch.object(github_api, "_now", people.stamp),
    ):
        async with running_team() as team:
            for project in people.projects:
                await mirror_of(team.bot.engine, project.url)
            forge.seen.clear()
            print("| Case | Requests | Counted | Of the hourly limit | Counted, by kind |")
            print("|---|--:|--:|--:|---|")
            await team.make_round("forges")
            with team.without_waiting():
                await team.slash("watch on", reviews=True, ready=True)
                await appears(team, "I post here")
            report("The first reading", forge)
            await an_hour("A busy hour")
            await team.restart()
            await an_hour("The same, after a restart")
            await team.slash("link", account="reviewer")
            await team.slash("gitstatus")
            samples = [
                (
                    await timed(team, "prs", "for the team"),
                    await timed(team, "gitstatus", "50 mirrors"),
                )
                for _ in range(TIMINGS)
            ]
    prs, status = (median(times) * 1000 for times in zip(*samples, strict=True))
    print(f"\n/prs {prs:.0f} ms, /gitstatus {status:.0f} ms: {prs / status:.2f}×")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Forge(Path(folder, "forge")) as started:
        os.mkdir(workspace := f"{folder}/workspace")
        # The benchmark makes the rounds itself.
        own = {
            "GOFER_HOME": f"{folder}/home",
            "GOFER_WORKSPACE": workspace,
            "GOFER_MIRROR_FETCH_SECONDS": 1e5,
        }
        os.environ.update({name: str(value) for name, value in (started.settings() | own).items()})
        asyncio.run(measure(started))
