"""A tester that runs nothing, for what the searches decide."""

from subagents.core.test_run import TestRun
from subagents.testing.tally import TestTally

CONFINED = TestRun("not run", "it needs more memory", is_confined=True)


class Imagined:
    """`code(commits)` is the exit status of one run, or CONFINED."""

    def __init__(self, code, width=2):
        self.runs_at_once, self.runs, self.rounds = width, 0, 0
        self._code, self._tallies = code, {}

    async def tally(self, wanted, activity, needs_own_run=False):
        before = self.runs
        for commits, times in wanted.items():
            tally = self._tallies.get(commits, TestTally())
            for _ in range(times - tally.runs - tally.skips):
                code = self._code(commits)
                self.runs += 1
                if code is CONFINED:
                    tally = tally.plus(CONFINED)
                else:
                    tally = tally.plus(TestRun("failed" if code else "passed", code=int(code)))
            self._tallies[commits] = tally
        self.rounds += -(-(self.runs - before) // self.runs_at_once)
        return {commits: self._tallies[commits] for commits in wanted}
