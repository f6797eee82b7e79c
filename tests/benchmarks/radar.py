"""The radar on a real history, beside trying every pair and beside real `git merge`.

Give it the path of any repository with a few hundred commits; that is only read. Without a
path, it times only the branches that all edit one changelog.
"""

import asyncio
import os
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from functools import partial
from itertools import combinations
from pathlib import Path

from bot.phrases.radar import whole_report
from subagents.core.caller import Caller
from subagents.engine import Engine
from subagents.git.raw_diff import ABSENT, RAW, parse_raw
from subagents.radar.report import radar
from subagents.radar.results import CrowdedFile
from subagents.radar.scanner import scanner_of
from subagents.settings import load_settings
from tests.support.changelogs import changelog_branches
from tests.support.repos import Repo

SIZES = (20, 200)
CHANGELOG_SIZES = (50, 500)
FORKS, ROUNDS = 20, 2
# At most this many pairs are timed one process each, timed in one process, and really merged.
TIMED, BATCHED, MERGED = 800, 4000, 210


def build(source, folder, size, chance):
    """Rewind the history, and make a branch of each later commit: its files, as it left them."""
    Repo(folder.parent).git("clone", "-q", "--bare", "--shared", "--single-branch", source, folder)
    repo = Repo(folder)
    mainline = repo.git("rev-list", "--first-parent", "HEAD").split()
    for depth, cut in enumerate(mainline):
        later = repo.git("rev-list", "--no-merges", "--reverse", f"{cut}..HEAD").split()
        if len(later) >= max(SIZES) * 1.1 and len(forks := mainline[depth:][:FORKS]) == FORKS:
            break
    else:
        sys.exit("That history is too short.")
    listing = repo.git("diff-tree", "--stdin", *RAW, stdin="\n".join([*later, ""]).encode())
    bases, script = {}, []
    for _, entries in parse_raw(os.fsencode(listing))[:size]:
        name = f"branch-{len(bases)}"
        bases[name] = chance.choice(forks)
        script += [
            f"commit refs/heads/{name}",
            f"committer {name} <{name}@example.com> {int(time.time())} +0000",
            f"data 0\nfrom {bases[name]}",
            *(
                f"D {one.path}" if one.mode == ABSENT else f"M {one.mode} {one.id} {one.path}"
                for one in entries
            ),
        ]
    repo.git("fast-import", "--quiet", stdin=os.fsencode("\n".join([*script, ""])))
    repo.git("update-ref", "HEAD", cut)
    return repo, bases | {repo.git("symbolic-ref", "--short", "HEAD"): cut}


@contextmanager
def timing(totals, name, weight=1.0):
    """Add up CPU time, children's included, so that running git in parallel wins nothing."""
    before, started = sum(os.times()[:4]), time.perf_counter()
    yield
    totals[name] += (sum(os.times()[:4]) - before) * weight
    totals[f"{name} wall"] += (time.perf_counter() - started) * weight


async def scan(workspace, home):
    """As a new process would: only what is under `home` is remembered."""
    os.environ.update(GOFER_WORKSPACE=str(workspace), GOFER_HOME=str(home))
    async with Engine(load_settings()) as engine:
        context = await engine.context(Caller(user_id="1", name="member"))
        report = (await radar(context, None)).result
        scanner = scanner_of(engine)
        assert all(isinstance(gap, CrowdedFile) for gap in report.unchecked), report.unchecked
        return report, scanner.merges


def really_conflicts(tree, one, other, bases):
    """Whether `git merge` stops, once each has caught up with where the other started."""

    def merge(ours, theirs):
        tree.git("checkout", "-qf", "--detach", ours)
        return "CONFLICT" in tree.git("merge", "--no-commit", "--no-ff", theirs, check=False)

    def caught_up(name, base):
        return tree.commit("Catch up") if base != name and merge(name, base) else name

    if not merge(one, other):
        return False
    if tree.git("rev-parse", other) == bases[other]:  # The default branch.
        return True
    return merge(caught_up(one, bases[other]), caught_up(other, bases[one]))


def measure(source, root, size):
    chance, totals = random.Random(size), Counter()
    (workspace := root / "workspace").mkdir(parents=True)
    repo, bases = build(source, workspace / "repo", size, chance)
    pairs = list(combinations(bases, 2))
    timed = chance.sample(pairs, min(TIMED, len(pairs)))
    batched = chance.sample(pairs, min(BATCHED, len(pairs)))
    for turn in range(ROUNDS):
        # A clone of its own each time, or the objects of the last round's merges would be there.
        rival = repo.clone(root / f"rival{turn}", "--bare")
        with timing(totals, "cold", 1 / ROUNDS):
            report, merges = asyncio.run(scan(workspace, root / f"home{turn}"))
        with timing(totals, "each", len(pairs) / len(timed)):
            for pair in timed[turn::ROUNDS]:
                rival.git("merge-tree", "--write-tree", *pair, check=False)
        with timing(totals, "batched", len(pairs) / len(batched)):
            lines = "".join(f"{one} {other}\n" for one, other in batched[turn::ROUNDS])
            rival.git("merge-tree", "--write-tree", "--stdin", stdin=lines.encode())
        with timing(totals, "again", 1 / ROUNDS):
            _, repeated = asyncio.run(scan(workspace, root / f"home{turn}"))

    found = {frozenset((one.a, one.b)) for one in report.conflicts}
    alarms = [pair for pair in pairs if frozenset(pair) in found]
    untried = {pair for pair in pairs if any(gap.concerns(pair) for gap in report.unchecked)}
    quiet = [pair for pair in pairs if frozenset(pair) not in found and pair not in untried]
    checked = chance.sample(alarms, min(len(alarms), MERGED // 3))
    checked += chance.sample(quiet, min(len(quiet), MERGED - len(checked)))
    repo.git("worktree", "add", "-q", "--detach", root / "tree")
    tree = Repo(root / "tree")
    wrong = [pair for pair in checked if really_conflicts(tree, *pair, bases) != (pair in alarms)]

    busiest = Counter(one.a for one in report.overlaps).most_common(1)[0][0]
    tree.git("checkout", "-qf", busiest)
    tree.commit("Push", {"pushed.txt": "more\n"})
    with timing(totals, "push"):
        after, redone = asyncio.run(scan(workspace, root / "home0"))
    its_own = sum(busiest in (one.a, one.b) for one in after.overlaps)

    def seconds(name):
        return f"{totals[name]:.2f} s CPU, {totals[f'{name} wall']:.2f} s"

    def against(name):
        return f"{seconds(name)}: **{totals[name] / totals['cold']:.1f}×** the radar's CPU"

    return {
        "Pairs, the default branch included": f"{len(pairs):,}",
        "Pairs left untried in crowded files": f"{len(untried):,}",
        "Conflicts found": f"{len(found):,}",
        "Same verdict as real `git merge`": f"{len(checked) - len(wrong)} of {len(checked)}"
        + "".join(f", not {one} and {other}" for one, other in wrong[:5]),
        "Radar, nothing cached": f"{seconds('cold')}, {merges:,} merges",
        "All pairs, one `git merge-tree` each": against("each"),
        "All pairs, in one `git merge-tree --stdin`": against("batched"),
        "Radar again, in a new engine": f"{seconds('again')}, {repeated} merges",
        "After a push to the busiest branch": (
            f"{seconds('push')}, {redone} merges for its {its_own} overlaps"
        ),
    }


def measure_changelog(root, size):
    """Time the radar on branches that each add a line at the top of one changelog."""
    totals = Counter()
    workspace = root / "workspace"
    repo = Repo(workspace / "repo")
    repo.path.mkdir(parents=True)
    repo.git("init", "-q", "-b", "main")
    repo.commit("Start", {"CHANGELOG.md": "# Changes\n"})
    changelog_branches(repo, size)
    for turn in range(ROUNDS):
        with timing(totals, "cold", 1 / ROUNDS):
            report, merges = asyncio.run(scan(workspace, root / f"home{turn}"))
            lines = whole_report(report, with_clean=True)
    return {
        "One changelog, nothing cached": f"{totals['cold']:.2f} s CPU, {totals['cold wall']:.2f} s",
        "Merges": f"{merges:,}",
        "Lines printed": f"{len(lines):,}",
    }


def print_table(sizes, measure_size):
    with tempfile.TemporaryDirectory() as folder:
        columns = [measure_size(Path(folder, str(size)), size) for size in sizes]
    print("| | " + " | ".join(f"{size} branches" for size in sizes) + " |")
    print("|---" * (len(sizes) + 1) + "|")
    for row in columns[0]:
        print(f"| {row} | " + " | ".join(column[row] for column in columns) + " |")


def main():
    if len(sys.argv) > 2:
        sys.exit(__doc__)
    if len(sys.argv) == 2:
        print_table(SIZES, partial(measure, Path(sys.argv[1]).resolve()))
        print()
    print_table(CHANGELOG_SIZES, measure_changelog)


if __name__ == "__main__":
    main()
