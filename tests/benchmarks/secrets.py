"""What redaction misses and wrongly hides, against other rule sets, and how long it holds the GIL.

Needs detect-secrets, and for `--gitleaks` google-re2. Neither is a dependency of Gofer.
"""

import argparse
import math
import tempfile
import threading
import time
import tomllib
from collections import Counter
from functools import partial
from pathlib import Path

from subagents.secrets.files import redact_file
from subagents.secrets.redaction import Redactor, find_secrets
from tests.support.secrets import plain_cases, secret_cases

SEED, EACH = 2, 20
SIZE = 25_000_000
HOSTILE = [
    "A=b\n", "A=b", " ", "\n", "M", "値.", "sk-", "sk-ant-", "eyJ.eyJ", "://a:", "://a1",
    "token=", "token:a ",
    'secret="', "password: a1b2c3\n", "password: Strings\n",
    "secret: [][][][] = 'a1' secret='a1b2c3d' ",
    "-----BEGIN PRIVATE" + " KEY-----", "--- a/.env\n+++ b/.env\n@@ -1 +1 @@\n+A=b\n",
]  # fmt: skip


def gofer(file):
    text = file.read_text()
    pairs = zip(text.split("\n"), Redactor()(text).split("\n"), strict=True)
    return {number for number, (line, clean) in enumerate(pairs, 1) if line != clean}


def detect_secrets(file):
    from detect_secrets.core.scan import scan_file

    return {found.line_number for found in scan_file(str(file))}


def gitleaks(config):
    """Its rules, with their keywords, entropy and allowlists, in RE2, whose syntax Go has."""
    import re2

    settings = tomllib.loads(config.read_text())
    rules = [
        (rule, re2.compile(rule["regex"]), [settings["allowlist"], *rule.get("allowlists", [])])
        for rule in settings["rules"]
        if "regex" in rule
    ]

    def entropy(secret):
        shares = [count / len(secret) for count in Counter(secret).values()]
        return -sum(share * math.log2(share) for share in shares)

    def allows(allowlist, file, targets):
        target = targets[allowlist.get("regexTarget", "secret")]
        checks = {
            "paths": lambda path: re2.search(path, str(file)),
            "regexes": lambda regex: re2.search(regex, target),
            "stopwords": lambda word: word in targets["secret"].lower(),
        }
        verdicts = [
            any(map(check, allowlist[by])) for by, check in checks.items() if by in allowlist
        ]
        return all(verdicts) if allowlist.get("condition") == "AND" else any(verdicts)

    def scan(file):
        text, found = file.read_text(), set()
        lowered, lines = text.lower(), text.split("\n")
        for rule, pattern, allowlists in rules:
            has_keyword = any(word.lower() in lowered for word in rule.get("keywords", [""]))
            if not (has_keyword and re2.search(rule.get("path", ""), str(file))):
                continue
            for match in pattern.finditer(text):
                group = rule.get("secretGroup")
                secret = match[group] if group else next(filter(None, match.groups()), match[0])
                index = text.count("\n", 0, match.start() + match[0].find(secret))
                targets = {"secret": secret, "match": match[0], "line": lines[index]}
                is_allowed = any(allows(one, file, targets) for one in allowlists)
                if entropy(secret) > rule.get("entropy", -1) and not is_allowed:
                    found.add(index + 1)
        return found

    return scan


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|")


def heading(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def labelled(tools):
    heading("Labelled lines", "Count", *tools)
    counts = {}
    with tempfile.TemporaryDirectory() as folder:
        for case in (*secret_cases(SEED, EACH), *plain_cases()):
            file = Path(folder, case.file)
            file.write_text("[section]\n" * case.file.endswith(".ini") + case.line + "\n")
            wrong = [name for name, scan in tools.items() if bool(scan(file)) != bool(case.secret)]
            # The others only point at a line, but Gofer has to take the whole secret out.
            if case.secret and "Gofer" not in wrong and case.secret[-4:] in Redactor()(case.line):
                wrong.append("Gofer")
            label = f"{'missed' if case.secret else 'wrongly hidden'}: {case.kind}"
            counts.setdefault(label, Counter()).update(["all", *wrong])
    for label, count in counts.items():
        row(label, *(count[name] for name in ("all", *tools)))


def is_text(file):
    try:
        return file.is_file() and ".git" not in file.parts and "\0" not in file.read_text()
    except UnicodeDecodeError:
        return False


def repositories(tools, folders, show):
    heading("Lines flagged", "Lines", "MB", *tools)
    for folder in folders:
        files = sorted(filter(is_text, folder.rglob("*")))
        flagged, cells = {}, []
        for name, scan in tools.items():
            started = time.process_time()
            flagged[name] = {(file, number) for file in files for number in scan(file)}
            cells.append(f"{len(flagged[name])} in {time.process_time() - started:.2f} s")
        lines = sum(file.read_text().count("\n") for file in files)
        row(folder.name, lines, f"{sum(file.stat().st_size for file in files) / 1e6:.1f}", *cells)
        for file, number in sorted(set().union(*flagged.values())) if show else ():
            by = ",".join(name for name in tools if (file, number) in flagged[name])
            line = file.read_text().split("\n")[number - 1].strip()
            print(f"  {by} {file.relative_to(folder)}:{number} {line[:120]}")


def longest_hold(work):
    """The most CPU time that `work` used while this thread could not run, and its whole time."""
    worker, longest = threading.Thread(target=work), 0.0
    started = last = time.process_time()
    worker.start()
    while worker.is_alive():
        time.sleep(0.001)
        now = time.process_time()
        longest, last = max(longest, now - last), now
    return f"{longest * 1000:.0f} ms of {last - started:.1f} s"


def holds():
    works = {
        "Redactor": Redactor(["known-value"]),
        "find_secrets": find_secrets,
        "redact_file, `.env`": partial(redact_file, ".env"),
        "redact_file, pasted": partial(redact_file, ""),
    }
    heading("Longest hold, 25 MB of", *works)
    for unit in HOSTILE:
        text = unit * (SIZE // len(unit.encode()))
        row(f"`{unit!r}`", *(longest_hold(partial(work, text)) for work in works.values()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="checkouts to scan")
    parser.add_argument("--gitleaks", type=Path, help="the config/gitleaks.toml of gitleaks")
    parser.add_argument("--show", action="store_true", help="list the flagged lines")
    parser.add_argument("--holds", action="store_true", help="only time the holds of the GIL")
    options = parser.parse_args()
    if options.holds:
        return holds()
    from detect_secrets.settings import default_settings

    tools = {"Gofer": gofer, "detect-secrets": detect_secrets}
    if options.gitleaks:
        tools["gitleaks"] = gitleaks(options.gitleaks)
    with default_settings() as settings:
        # It would try what it finds against the services themselves.
        settings.disable_filters(
            "detect_secrets.filters.common.is_ignored_due_to_verification_policies"
        )
        labelled(tools)
        return repositories(tools, options.folders, options.show)


if __name__ == "__main__":
    main()
