"""How long a change takes to reach a real terminal: the screen beside `--plain`."""

import asyncio
import os
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from tests.support.agents import call, in_parallel, is_subagent, task
from tests.support.model_server import ModelServer
from tests.support.terminal import on_a_terminal

ROUNDS = 9
SIDES = {"screen": [], "plain": ["--plain"]}
SIGNS = {
    "Five subagents start": "Job",
    "A subagent calls a tool": "glob",
    "A diff needs approval": "+line",
    "The answer arrives": "answer",
}


class Story:
    """Five subagents start, one calls a tool, a write needs approval, and the answer comes."""

    def __init__(self, mark):
        self.mark, self.sent, self.seen, self.turns = mark, {}, 0, 0

    async def __call__(self, request):
        mark = self.mark
        if is_subagent(request):
            is_caller = f"job{mark}n0" in request.text and not request.tool_results
            # Each change waits until the one before was seen, which it could scroll out of view.
            while self.seen < (1 if is_caller else 2):
                await asyncio.sleep(0.3)
            return self.send("glob", call("glob", pattern=f"glob{mark}")) if is_caller else "Found."
        self.turns += 1
        if self.turns == 1:
            return self.send("Job", in_parallel(*(task(f"job{mark}n{n}") for n in range(5))))
        if self.turns == 2:
            return self.send("+line", call("write_file", path="a", content=f"line{mark}\n"))
        return self.send("answer", f"answer{mark}")

    def send(self, sign, reply):
        self.sent[sign] = time.monotonic()
        return reply


def one_round(server, terminal, side, mark):
    server.handler = story = Story(mark)
    terminal.type("go\r")
    for change, sign in SIGNS.items():
        terminal.expect(sign + mark)
        yield change, time.monotonic() - story.sent[sign]
        story.seen += 1
        if sign == "+line":
            terminal.expect("Allow")
            terminal.type("n" if side == "screen" else "n\r")
    terminal.drain(0.4)


def main():
    times = {}
    with ExitStack() as stack:
        server = stack.enter_context(ModelServer())
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (root / "workspace").mkdir()
        os.chdir(root)
        outside = ("GOFER_", "OPENAI_")
        for name in [name for name in os.environ if name.startswith(outside)]:
            del os.environ[name]
        os.environ.update(server.settings("anthropic"), TERM="xterm-256color")
        os.environ.update(GOFER_HOME=f"{root}/home", GOFER_WORKSPACE=f"{root}/workspace")
        terminals = {}
        for side, flags in SIDES.items():
            terminals[side] = stack.enter_context(on_a_terminal(*flags))
            terminals[side].expect("Usage" if side == "screen" else "> ")
        for number in range(ROUNDS + 1):
            for side, terminal in terminals.items():
                measured = list(one_round(server, terminal, side, f"{side[0]}{number:02}"))
                for change, seconds in measured if number else ():  # The first loads the SDK.
                    times.setdefault(change, {}).setdefault(side, []).append(seconds * 1000)

    print("| Change | Screen, median | Screen, slowest | `--plain`, median | Ratio |")
    print("|---|---|---|---|---|")
    for change, sides in times.items():
        screen, plain = median(sides["screen"]), median(sides["plain"])
        figures = (f"{one:.0f} ms" for one in (screen, max(sides["screen"]), plain))
        print(f"| {change} | {' | '.join(figures)} | {screen / plain:.1f} |")


if __name__ == "__main__":
    main()
