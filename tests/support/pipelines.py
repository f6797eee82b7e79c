"""Pipeline files, a model that knows which task asks, and Gofer as a process of its own."""

import asyncio
import os
import re
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from tests.support.model_server import Say

ROOT = Path(__file__).parents[2]

AGENT = "---\nname: critic\ndescription: Finds faults\ntools: Read, Grep\n---\nBe exacting.\n"
OAUTH = {
    "oauth.yaml": """\
name: oauth
inputs: {area: login}
workers:
  scout: {type: explore, description: Reads the code, prompt: Be brief.}
  auditor: {type: some-plugin:sentinel}
  reviewer: {agent: agents/code-reviewer.md}
tasks:
  - name: research
    subject: Research OAuth providers
    active_form: Researching...
    worker: scout
    tools: [read_file, grep, subagent]
    prompt: Compare the providers that {{ area }} uses.
  - name: audit
    subject: Audit the login code
    worker: reviewer
    after: [research]
    prompt_file: prompts/audit.md
  - name: digest
    subject: Sum it up
    errand: summarize
    after: [audit]
    prompt: Three sentences for the channel.
""",
    "agents/code-reviewer.md": AGENT,
    "prompts/audit.md": "# Audit\n\nCheck `login()` | twice.\n",
}


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def pipeline_of(after, type="explore"):
    """A file with a task for each key, which comes after the tasks in its value."""
    tasks = "".join(
        f"  - {{name: {name}, worker: w, after: [{earlier}], prompt: Do job-{name}.}}\n"
        for name, earlier in after.items()
    )
    return f"name: jobs\nworkers:\n  w: {{type: {type}}}\ntasks:\n{tasks}"


class Jobs:
    """Answers the tasks of `pipeline_of`. One that is `held` gets no answer until it is let go."""

    def __init__(self, model, held=(), delay=0, **replies):
        self.asked, self.requests, self.held = Counter(), {}, set(held)
        self.replies, self._delay = replies, delay
        model.handler = self._answer

    async def _answer(self, request):
        name = re.search(r"job-(\w+)", request.text)[1]
        self.requests[name] = request
        if name in self.replies and not request.tool_results:
            self.asked[name] += 1
            return self.replies[name]
        self.asked[name] += name not in self.replies
        while name in self.held:
            await asyncio.sleep(0.02)
        return Say(f"Found {name}.", delay=self._delay)


class Processes:
    """Starts `gofer` commands, and kills those that are left at the end."""

    def __init__(self, folder):
        self._folder, self._started = Path(folder), []

    def start(self, *arguments, **variables):
        log = self._folder / f"process-{len(self._started)}.log"
        with log.open("w") as errors:
            process = subprocess.Popen(
                [sys.executable, "-c", "from bot.terminal.app import main; main()", *arguments],
                env=os.environ
                | {"PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": ""}
                | variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )
        process.log = log.read_text
        self._started.append(process)
        return process

    def worker(self, **variables):
        process = self.start("worker", **variables)
        wait_for(lambda: "ready" in process.log() or process.poll() is not None)
        assert process.poll() is None, process.log()
        return process

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.kill()
            process.wait()
            process.stdout.close()


def wait_for(condition, seconds=150):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value
