"""`gofer prove` on a project's latest real fixes, with and without their change to the code.

    python -m tests.benchmarks.proofs REPOSITORY COMMAND COUNT

A fix is a commit whose subject starts with "fix", which is no merge, and which changes both tests
and code. Its parent is tested first, so that the base's results are known. That run, as the command
alone takes it, is what the proof's time is compared with.
"""

import os
import re
import statistics
import sys
import tempfile
from collections import Counter

from subagents.base.syntax import grammar_of
from subagents.testing.paths import is_test_path
from tests.benchmarks.searches import clone, gofer


def fixes(repo):
    """Yields each fix, newest first, with the test files that it changes."""
    for sha in re.findall(r"(?im)^(\w+) fix", repo.git("log", "--no-merges", "--format=%H %s")):
        paths = repo.git("diff", "--name-only", "--no-renames", f"{sha}^", sha).splitlines()
        tests = list(filter(is_test_path, paths))
        if tests and any(grammar_of(path) for path in paths if path not in tests):
            yield sha, tests


def with_only_its_tests(repo, sha, tests):
    """The fix with its change to the code taken out, and a harmless one in its place."""
    repo.git("checkout", "-q", "--detach", f"{sha}^")
    repo.git("restore", "--source", sha, "--staged", "--worktree", "--", *tests)
    return repo.commit("Only its tests", {"harmless.json": "{}\n"})


def measure(repo, command, count):
    verdicts, hollow_verdicts, ratios, suites = Counter(), Counter(), [], []
    for _, (sha, tests) in zip(range(count), fixes(repo), strict=False):
        base, _ = gofer(repo, "test", "--rev", f"{sha}^", "--run", command)
        suite = float(re.search(r"after ([\d.]+) s", base["detail"])[1])
        proof, seconds = gofer(repo, "prove", "--changes", sha, "--run", command)
        hollow, _ = gofer(
            repo, "prove", "--changes", with_only_its_tests(repo, sha, tests), "--run", command
        )
        verdicts[proof["verdict"]] += 1
        hollow_verdicts[hollow["verdict"]] += 1
        ratios.append(seconds / suite)
        suites.append(suite)
        print(
            f"{sha[:9]} {proof['verdict']}, {len(proof['tests'])} tests,",
            f"{len(proof['missing_names'])} lack a name; without its code {hollow['verdict']};",
            f"{seconds:.1f} s, {ratios[-1]:.2f}× {proof['reason']}",
            flush=True,
        )
    print(dict(verdicts), "without their code:", dict(hollow_verdicts))
    print(
        f"suite {statistics.median(suites):.1f} s; proof {statistics.median(ratios):.2f}×,", end=" "
    )
    print(f"{min(ratios):.2f} to {max(ratios):.2f}")


def main():
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    source, command, count = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(GOFER_HOME=f"{folder}/home", GOFER_WORKSPACE=f"{folder}/project")
        measure(clone(source, folder), command, int(count))


if __name__ == "__main__":
    main()
