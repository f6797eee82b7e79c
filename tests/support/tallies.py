"""A tester that runs nothing, for what the searches decide."""

from subagents.core.test_run import TestRun
from subagents.testing.tally import TestTally


class Imagined:
    """`code(commits)` is the exit status of one run."""

    def __init__(self, code, width=2):
        self.runs_at_once, self.runs, self.rounds = width, 0, 0
        self._code, self._tallies = code, {}

    async def tally(self, wanted, activity, needs_own_run=False):
        before = self.runs
        for commits, times in wanted.items():
            tally = self._tallies.get(commits, TestTally())
            for _ in range(times - tally.runs - tally.skips):
                code, self.runs = int(self._code(commits)), self.runs + 1
                tally = tally.plus(TestRun("failed" if code else "passed", code=code))
            self._tallies[commits] = tally
        self.rounds += -(-(self.runs - before) // self.runs_at_once)
        return {commits: self._tallies[commits] for commits in wanted}
