"""The radar's verdicts on random histories, held against real `git merge`."""

import os
import random
from itertools import combinations

import pytest

from subagents.radar.scanner import scanner_of
from tests.support.clones import FILES, LINES, edited

# RADAR_SEEDS=200 makes a longer hunt. In the last two, one branch changes how a file merges.
SEEDS = sorted({*range(int(os.environ.get("RADAR_SEEDS", "6"))), 82, 121})
NAMES = ("develop", "release/1.0", "a", "b", "c", "d")
RULES = ("*.py merge=union", "one.py merge=union", "one.py -merge", "*.py merge=undefined", "")


def change(repo, chance, label, *, may_change_rules):
    files = [path for path in repo.git("ls-files").split() if path.endswith(".py")]
    path = chance.choice(files)
    roll = chance.random()
    if roll < 0.06:
        repo.git("mv", path, f"{path.removesuffix('.py')}-{label}.py")
    elif roll < 0.09 and (repo.path / "lib").is_dir():
        repo.git("mv", "lib", f"lib-{label}")
    elif roll < 0.12 and len(files) > 1:
        repo.git("rm", "-q", path)
    elif roll < 0.18:
        repo.write({f"lib/{label}.py": LINES.replace("line", label)})
    elif roll < 0.3 and may_change_rules:
        repo.write({chance.choice(["", "lib/"]) + ".gitattributes": chance.choice(RULES)})
    else:
        line = {f"at{chance.choice([3, 15, 30])}": chance.choice([label, label, "agreed"])}
        repo.write({path: edited((repo.path / path).read_text(), **line)})
    # With a file of its own, no branch is taken for one that has landed.
    repo.commit(label, {f"own/{label}": label})


def grow(repo, chance):
    """Cut branches from each other, commit to them, and merge them in every direction."""
    branches = ["main"]
    for step in range(26):
        name = chance.choice(branches)
        if step % 3 == 0 and len(branches) <= len(NAMES):
            start = chance.choice([name, *branches[1:2]])
            name = NAMES[len(branches) - 1]
            branches.append(name)
            repo.git("checkout", "-qb", name, start)
        else:
            repo.git("checkout", "-q", name)
        if chance.random() < 0.3:
            # An earlier commit of the other branch makes criss-cross merges likely.
            other = chance.choice(branches) + chance.choice(["", "~"])
            repo.git("merge", "--no-edit", "--no-ff", "-Xours", other, check=False)
            repo.git("reset", "-q", "--hard")
        change(repo, chance, f"step{step}", may_change_rules=name != "main")
    repo.git("checkout", "-q", "main")
    return branches[1:]


class RealGit:
    def __init__(self, repo):
        self.repo = repo

    def stops(self, ours, theirs):
        self.repo.git("checkout", "-qf", "--detach", ours)
        return "CONFLICT" in self.repo.git("merge", "--no-commit", "--no-ff", theirs, check=False)

    def is_behind_on_a_conflict(self, one, other):
        """Whether `one` already conflicts with what `other` has of a branch it was cut from."""
        for base in {"main", "develop", "release/1.0"} - {one, other}:
            for start in self.repo.git("merge-base", "--all", other, base).split():
                if self.stops(one, start) or self.stops(start, one):
                    return True
        return False

    def meet_under_newer_rules(self, one, other):
        """Whether they meet on main, whose attributes then decide and are no longer theirs."""
        fork = self.repo.git("merge-base", "--all", one, other).split()
        if self.repo.git("rev-list", *fork, "^main"):
            return False
        return any(
            self.repo.git("diff", "--name-only", f"{name}...main", "--", "*.gitattributes")
            for name in (one, other)
        )


@pytest.mark.parametrize("seed", SEEDS)
async def test_random_histories_get_the_verdicts_of_a_real_merge(make_repo, new_context, seed):
    chance = random.Random(seed)
    repo = make_repo("api", FILES | {"lib/.gitattributes": chance.choice(RULES)})
    branches = grow(repo, chance)
    context = await new_context()

    scan = await scanner_of(context.engine).scan(context.scope.repositories[0])

    found = scan.findings
    live = [name for name in branches if name in found.compared]
    git = RealGit(repo)
    assert found.unchecked == ()
    assert all(name in live or not git.stops("main", name) for name in branches)
    for name in live:
        assert (frozenset((name, "main")) in found.conflicting) == git.stops("main", name), name
    for one, other in combinations(live, 2):
        if git.meet_under_newer_rules(one, other):
            continue
        orders = [(one, other), (other, one)]
        into_base = [(base, name) for base, name in orders if base in found.base_branches[name]]
        stops = any(git.stops(*order) for order in into_base or orders)
        if frozenset((one, other)) in found.conflicting:
            assert stops, (one, other)
        elif stops:
            assert any(git.is_behind_on_a_conflict(*order) for order in orders), (one, other)
    # What is not listed itself is listed for a branch beneath one of the two.
    listed = {side.ref for overlap in found.conflicts for side in overlap.sides}
    for pair in found.conflicting:
        beneath = {base for name in pair - {"main"} for base in found.base_branches[name]}
        assert listed & (pair | beneath), pair
