import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from subagents.permissions import Action, Permissions
from subagents.permissions.rules import parse_rule
from subagents.permissions.script import parse_script

ALLOWED = tuple(map(parse_rule, ["bash(git status)", "bash(git diff)", "bash(ls)", "bash(wc -l)"]))


def answer(command, profile="standard", **rules):
    return Permissions(profile, **rules).decide(Action("bash", command=command)).answer


@pytest.mark.parametrize(
    "command",
    [
        *("git status", "git  status -sb", "ls 'a; b' \"c d\" *.py", "cd api && ls | wc -l"),
        *("git status && git diff HEAD~1; ls", "ls 2>&1", "ls >/dev/null", "git diff -- a\nls"),
        "git -C api diff",
    ],
)
def test_commands_that_are_all_allowed_run_unasked(command):
    assert answer(command, allow=ALLOWED) == "allow"


@pytest.mark.parametrize(
    "command",
    [
        *("ls; touch x", "ls && touch x", "ls || touch x", "ls | tee x", "ls\ntouch x", "ls & ls"),
        *(
            "ls $(touch x)",
            "ls `touch x`",
            'ls "$(touch x)"',
            "ls <(touch x)",
            "ls $X",
            "ls ${X@P}",
        ),
        *("ls > x", "ls >> x", "ls 2>x", "ls &> x", "ls < x", "ls >&x", "ls <<E\n$(touch x)\nE"),
        *("cd api", "cd $(touch x) && ls", "cd api && git diff >/dev/null --output=x"),
        *("PATH=. ls", "./ls", "lsof", "git statuses", "git -c a=b status", "wc", "(ls)", "ls '"),
        *("git diff --output=x", "git diff --out{put=x,}", "git diff >/dev/null --output=x"),
        *("ls() { touch x; }; ls", "ls \\\r\ntouch x", "ls #\\\ntouch x", "", "# ls"),
    ],
)
def test_an_allowed_prefix_does_not_allow_what_follows(command):
    assert answer(command, allow=ALLOWED) == "ask"


@pytest.mark.parametrize(
    "command",
    [
        *("rm -rf build", "rm -f -R x", "/bin/rm --recursive x", "\\rm -r x", "r''m -r x"),
        *("ls && rm -rf x", "echo $(rm -rf x)", "env A=1 nice -n 5 rm -r x", "ls | xargs rm -r"),
        *("bash -lc 'rm -rf x'", "eval 'git reset --hard'", "find . -delete", "sudo ls"),
        *("timeout -k 5 --sig KILL 60 reboot", "xargs -0n 1 rm -r", "xargs -I{} -n1 rm -r {}"),
        *("find . -exec /bin/rm {} +", "flock -w 1 f -c 'rm -r x'", "env -S 'rm -r x'"),
        *("git push -f", "git -C api push origin main --force", "git push --force-with-lease=a"),
        *("git push origin +main", "git push origin :main", "git push -uf origin x"),
        *(
            "git push 2>/dev/null --force",
            "git push \\\n --force",
            "git reset --ha",
            "git clean -fd",
        ),
        *("git checkout -- .", "git restore .", "git branch -D x", "git stash clear", "shred x"),
        *(
            "for d in a b; do rm -r $d; done",
            "ls # note \\\nrm -rf x",
            "cd a && rm >/dev/null -r b",
        ),
    ],
)
def test_standard_denies_destruction_even_where_the_shell_is_allowed(command):
    assert answer(command, allow=(parse_rule("bash"),)) == "deny"
    assert answer(command, "open") == "allow"


@pytest.mark.parametrize(
    "command",
    [
        *("rm a.txt", "rm -- -r", "git push origin main", "git push --follow-tags", "git clean -n"),
        *("git commit -m 'rm -rf; git push -f'", "echo rm -rf x", "git reset HEAD~1", "git"),
        *(
            "git restore --staged .",
            "git checkout -b fix",
            "git branch -d merged",
            "grep -r sudo .",
        ),
        *("timeout 60 pytest -k shutdown", "xargs grep -n shutdown", "xargs -0 grep reboot"),
        *("env A=1 nice -n 5 make halt", "command -v sudo", "find . -name rm -exec echo su ;"),
    ],
)
def test_everyday_commands_are_not_taken_for_destructive(command):
    assert answer(command) == "ask"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("git -C api push", "deny"),
        ("true | timeout 5 /usr/bin/git push", "deny"),
        ("sh -c \"sh -c 'git push'\"", "deny"),
        ("$GIT push", "ask"),
        ("env $GIT push", "ask"),
        ("echo git push | sh", "ask"),
        ("git pull", "allow"),
        ("git stash push", "allow"),
        ("git log --grep push", "allow"),
        ("timeout 5 echo git push", "allow"),
    ],
)
def test_a_deny_rule_finds_its_command_or_asks(command, expected):
    assert answer(command, "open", deny=(parse_rule("bash(git push)"),)) == expected


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("git add -A && git status --short | head -3", "allow"),
        ("git add -A && git grep -O'touch n' x", "ask"),
        ("git add -A; git grep *", "ask"),
    ],
)
def test_beside_a_writer_a_reader_runs_unasked_only_in_its_plain_form(command, expected):
    rules = ["bash(git add)", "bash(git status)", "bash(git grep)", "bash(head)"]
    assert answer(command, allow=tuple(map(parse_rule, rules))) == expected


def test_a_script_too_long_to_check_is_denied():
    assert answer("$(a " * 3000 + ")" * 3000) == "deny"


PIECES = [*" \t\n;|&'\"\\#`$()<>=!~{}", " ", " ", "a", "b", "a ", "&&", "2>&1", "$'", "\r"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=7))
def test_bash_runs_no_more_than_the_parser_saw(workspace, pieces):
    command = "a " + "".join(pieces)
    if not (plain := parse_script(command).plain_commands):
        return
    recorder = 'PATH=/none; command_not_found_handle() { printf "%s\\0" "$1" >&3; }; exec 3>&1\n'
    ran = subprocess.run([shutil.which("bash"), "-c", recorder + command], capture_output=True)
    assert set(ran.stdout.decode().split("\0")[:-1]) <= {words[0] for words in plain}
    assert not list(workspace.iterdir())
