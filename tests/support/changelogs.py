"""Many branches that all edit one changelog."""

import time


def changelog_branches(repo, size, *, base="main", also=None):
    """Make `b000` and so on, each with its own entry. `also` has more files, by branch number."""
    script = []
    for number in range(size):
        files = {"CHANGELOG.md": f"# Changes\n- Entry {number}\n", f"own/{number}.py": "pass\n"}
        files |= (also or {}).get(number, {})
        script += [
            f"commit refs/heads/b{number:03}",
            f"committer Ada <ada@example.com> {int(time.time())} +0000",
            f"data 0\nfrom refs/heads/{base}",
        ]
        for path, text in files.items():
            script.append(f"M 100644 inline {path}\ndata {len(text.encode())}\n{text}")
    repo.git("fast-import", "--quiet", stdin="\n".join([*script, ""]).encode())
