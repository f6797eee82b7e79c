"""Each feature, how each interface asks for it, and the least that its job needs."""

import re
from dataclasses import dataclass
from functools import partial

from tests.benchmarks.waits.project import BRANCHES
from tests.support.agents import call, is_subagent
from tests.support.reading import EXPLAINED
from tests.support.refunds import ROUNDS

QUESTION = "where are invalid arguments rejected"
TERMS = ["invalid", "argument", "raise"]
ANSWER = EXPLAINED | {"summary": "Fine.", "findings": [], "headline": "A calm day."}
ANSWER |= {"type": "fix", "subject": "round up", "scope": "", "body": "", "ready": True}
FINDING = {"path": "app.py", "line": 2, "severity": "high", "message": "It takes the remainder."}
FINDINGS_TEST = "import app\ndef test_it():\n    assert app.refund(6) == 3\n"
VICTIM = "test_app.py::T::test_victim"


@dataclass
class Feature:
    name: str
    # Every reply must match this, so that no failure counts as a quick answer.
    expected: str
    # The least that the job needs: a shell script in a checkout, and then so many model calls.
    bare: str = ""
    model_calls: int = 0
    # A command line, a slash command with its options, a tool with its arguments, and an errand
    # with its prompt.
    terminal: list | None = None
    discord: tuple | None = None
    tool: tuple | None = None
    pipeline: tuple | None = None
    # Whether the terminal and the agent have a new, uncommitted file each time.
    has_edit: bool = False
    # A command line that comes before the terminal's, and is not timed.
    before: list | None = None


def features(project):
    return [*_errands(project), *_team(), *_testing(project), *_agents(project), *_records(project)]


def _errands(project):
    changes = project.recent_range
    log_file = project.folder / "build.log"
    log_file.write_text(project.log)
    attached = {"file": ("build.log", project.log.encode())}
    pasted = project.log[len(project.log) // 2 - 4000 :][:8000]
    return [
        Feature(
            "gitstatus",
            "main",
            "git status --porcelain=v2 && git log -3",
            terminal=["gitstatus"],
            discord=("gitstatus", {}),
            tool=("sub_agent_git_status", {}),
            pipeline=("gitstatus", "api"),
        ),
        Feature(
            "commit-msg",
            "round up",
            f"git diff {changes}",
            model_calls=1,
            terminal=["commit-msg", "--changes", changes],
            discord=("commitmsg", {"changes": changes}),
            tool=("sub_agent_git_commit_msg", {"changes": changes}),
            pipeline=("commit-msg", f"api {changes}"),
        ),
        Feature(
            "review",
            "Fine|No findings",
            f"git diff {changes}",
            model_calls=1,
            terminal=["review", "--changes", changes],
            discord=("review", {"changes": changes}),
            tool=("sub_agent_code_review", {"changes": changes}),
            pipeline=("review", f"api {changes}"),
        ),
        Feature(
            "search",
            r"\.py",
            f"git grep -ci -e {' -e '.join(TERMS)}",
            model_calls=2,
            terminal=["search", QUESTION],
            discord=("search", {"question": QUESTION}),
            tool=("sub_agent_file_search", {"question": QUESTION}),
            pipeline=("search", QUESTION),
        ),
        Feature(
            "summarize",
            "Fine",
            model_calls=1,
            terminal=["summarize", log_file],
            discord=("summarize", attached),
            tool=("sub_agent_summarize", {"text": pasted}),
            pipeline=("summarize", pasted),
        ),
        Feature(
            "explain",
            "no sum",
            f"git show HEAD:{project.busiest_file}",
            model_calls=1,
            terminal=["explain", log_file],
            discord=("explain", attached),
            tool=("sub_agent_explain", {"text": pasted}),
            pipeline=("explain", pasted),
        ),
    ]


def _team():
    names = [f"origin/work-{number}" for number in range(BRANCHES)]
    pairs = "".join(f"{a} {b}\\n" for a in names for b in names if a < b)
    return [
        Feature(
            "radar",
            "work-",
            f"git fetch -q && printf '{pairs}' | git merge-tree --stdin --name-only",
            terminal=["radar"],
            discord=("radar", {}),
            tool=("radar", {}),
        ),
        Feature("prs", "Work on", terminal=["prs"], discord=("prs", {})),
        Feature("standup", "Author", "git log --all --since=3.days", 1, discord=("standup", {})),
        Feature(
            "share",
            "step.txt",
            "git status --porcelain",
            terminal=["share", "--dry-run", "--untracked"],
            has_edit=True,
        ),
        Feature("read_issue", "Work on", tool=("read_issue", {"number": 1})),
        Feature("find_issues", "issue|Work on", tool=("find_issues", {"words": "work"})),
        Feature("comment", "acme/api", tool=("comment", {"number": 2, "body": "A remark."})),
        Feature(
            "review --post",
            "acme/api",
            "git fetch -q && git diff main...origin/fix",
            model_calls=1,
            terminal=["review", "--changes", "#1", "--post"],
        ),
    ]


def _testing(project):
    """The searches' bare jobs make the runs that the manual demands for their verdicts."""
    whole = project.test_command

    alone = partial(_alone, project)

    def at(revision, script):
        return f"git checkout -q {revision}; {script}; git checkout -q main"

    # Two branches conflict, so two merges are needed to test them all.
    merge_all = "for n in $(seq 0 19); do git merge -q -Xours --no-edit origin/work-$n; done"
    with_others = f"{merge_all}; {whole}; {whole}"
    return [
        Feature(
            "test",
            "passed",
            whole,
            terminal=["test"],
            discord=("test", {}),
            tool=("run_tests", {}),
            has_edit=True,
        ),
        Feature(
            "prove",
            "is proven",
            f"{alone('test_even', 4)}; "
            + at("origin/fix", f"{whole}; {alone('test_rounds', 3)}; {with_others}"),
            terminal=["prove", "--changes", "fix"],
            discord=("prove", {"changes": "fix"}),
            tool=("prove", {"changes": "fix"}),
        ),
        Feature(
            "review --prove",
            "1 reproduced",
            f"{alone('test_even', 1)}; {at('faulty', alone('test_even', 3))}",
            model_calls=2,
            terminal=["review", "--changes", "faulty", "--prove"],
        ),
        Feature(
            "bisect",
            "Change step.txt, app.py",
            f"git bisect start broken main; git bisect run sh -c '{whole}'; git bisect reset",
            terminal=["bisect", "--good", "main", "--bad", "broken"],
            discord=("bisect", {"good": "main", "bad": "broken"}),
            tool=("bisect", {"good": "main", "bad": "broken"}),
        ),
        Feature(
            "flaky",
            "test_wrecker",
            f"{whole}; {alone('test_victim', 8)}",
            terminal=["flaky", "api", VICTIM],
            discord=("flaky", {"test": VICTIM}),
            tool=("flaky", {"test": VICTIM}),
            has_edit=True,
        ),
        Feature(
            "radar --test",
            "work-",
            at("--detach", with_others),
            terminal=["radar", "--test"],
            discord=("radar", {"test": True}),
            tool=("radar", {"test": True}),
        ),
    ]


def _alone(project, test, times):
    return f"for _ in $(seq {times}); do {project.pytest} test_app.py::T::{test}; done"


def _agents(project):
    file = project.busiest_file
    path = f"api/{file}"
    worktree = "git worktree add -q --detach ../fixing"
    return [
        Feature(
            "chat",
            "Done",
            model_calls=1,
            terminal=["--task", "Say hello."],
            discord=("ask", {"prompt": "Say hello."}),
        ),
        Feature(
            "subagent",
            "Done",
            "git grep -n invalid",
            model_calls=2,
            terminal=["--task", "@explore Find the checks."],
            discord=("subagent", {"agent": "explore", "prompt": "Find the checks."}),
            pipeline=(None, "Find the checks."),
        ),
        Feature(
            "outside agent",
            "Done",
            discord=("subagent", {"agent": "robot", "prompt": "Say hello."}),
            terminal=["--task", "@robot Say hello."],
        ),
        Feature(
            "fix",
            "/pull/",
            f"{worktree}; {project.test_command}; {_alone(project, 'test_even', 7)}; "
            "git worktree remove ../fixing; git push -qf origin main:refs/by-hand/main",
            model_calls=5,
            discord=("ask", {"prompt": "Fix the refunds."}),
        ),
        Feature(
            "undo",
            "app.py",
            "git status --porcelain",
            terminal=["undo", "--yes"],
            before=["--task", "Edit the refunds."],
        ),
        Feature(
            "write_file",
            "Wrote|already",
            tool=("write_file", {"path": "api/new.py", "content": "A = 1\n"}),
        ),
        Feature("read_file", "import", tool=("read_file", {"path": path})),
        Feature("glob", "app.py", "git ls-files", tool=("glob", {"pattern": "**/*app.py"})),
        Feature("grep", "refund", "git grep -n refund", tool=("grep", {"pattern": "refund"})),
        Feature("git_log", r"\w{7}", f"git log -20 -- {file}", tool=("git_log", {"path": path})),
        Feature(
            "git_diff",
            r"\+",
            "git diff main...origin/fix",
            tool=("git_diff", {"base": "main", "head": "fix"}),
        ),
        Feature("git_show", "refund", "git show", tool=("git_show", {"rev": "main"})),
        Feature(
            "git_blame",
            r"\w{7}",
            f"git blame -L 1,40 {file}",
            tool=("git_blame", {"path": path, "start": 1, "end": 40}),
        ),
        Feature(
            "bash",
            "passed",
            f"{project.pytest} {VICTIM}",
            tool=("bash", {"command": f"cd api && {project.pytest} {VICTIM}"}),
        ),
    ]


def _records(project):
    clone = (
        f'git clone -q --bare -c http.extraHeader="$(git config http.extraHeader)" {project.url}'
    )
    return [
        Feature("usage", r"\$", terminal=["usage"], discord=("usage", {})),
        Feature("trace", r"\w", terminal=["trace"]),
        Feature("audit", r"\w", terminal=["audit"]),
        Feature("doctor", "answered", terminal=["doctor"]),
        Feature("repo list", "api|mirror", terminal=["repo", "list"], discord=("repo list", {})),
        Feature("schedule list", "chedule", discord=("schedule list", {})),
        Feature(
            "schedule add",
            "Mon at 09:00",
            discord=("schedule add", {"when": "every Monday 9am", "what": "inbox"}),
        ),
        Feature("memory list", "note", discord=("memory list", {})),
        Feature("watch show", "atch", discord=("watch show", {})),
        Feature(
            "repo add",
            "Added",
            f"{clone} ../mirror.git && rm -rf ../mirror.git",
            terminal=["repo", "add", project.url, "--name", "copy"],
            before=["repo", "remove", "copy"],
        ),
    ]


FIX = [
    call("edit_file", path="api/app.py", old="cents // 2", new="(cents + 1) // 2"),
    call(
        "edit_file",
        path="api/test_app.py",
        old="(self):",
        new=f"(self):\n        {ROUNDS}",
        replace_all=True,
    ),
    call("open_pull_request", title="Round refunds up"),
]


def model(request):
    """Answer at once, as each errand and each agent above needs."""
    if "final_result" not in request.tools:
        return _agent_reply(request)
    listed = re.findall(r"^\[(\d+)\] ", request.text, re.MULTILINE)
    findings = [FINDING] if re.search(r"cents % 2|cents \+ 1", request.text) else []
    reproduction = {"path": "test_finding.py", "source": FINDINGS_TEST}
    search = {"terms": TERMS, "best": [int(number) for number in listed[:3]]}
    return ANSWER | reproduction | search | {"findings": findings}


def _agent_reply(request):
    steps_taken = len(request.tool_results)
    if is_subagent(request) and not steps_taken:
        return call("grep", pattern="invalid")
    if "Edit the refunds." in request.text and not steps_taken:
        return FIX[0]
    if "Fix the refunds." in request.text:
        return FIX[steps_taken] if steps_taken < len(FIX) else request.tool_results[-1]
    return "Done."
