"""`gofer demo` as a process, and a visitor to its page."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="chromium is not installed")
# Any attempt to reach the real Discord fails.
PROGRAM = """
import discord
discord.http.Route.BASE = discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY = ""
from bot.terminal.app import main
main()
"""


@contextmanager
def running_demo(*options, **variables):
    """Gives the page's address. Afterwards Ctrl-C must end the demo cleanly."""
    command = [sys.executable, "-c", PROGRAM, "demo", "--no-browser", *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, env=os.environ | variables, **pipes) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.send_signal(signal.SIGINT)
            print(errors := process.communicate()[1])
    assert process.returncode == 0
    assert "Traceback" not in errors


class Visitor:
    def __init__(self, page):
        self.page = page
        self.channel = page.locator("#channel-message-list")
        self.newest = self.channel.locator(".channel-message").last
        self.box = page.locator("#channel-composer-input")

    def types(self, text, *, pasted=False):
        """Wherever the focus is, as a person does."""
        expect(self.box).to_be_visible()
        expect(self.box).to_have_value("")
        if pasted:
            self.box.fill(text)
        else:
            self.page.keyboard.type(text)
        self.page.keyboard.press("Enter")

    def presses(self, label):
        self.channel.get_by_role("button", name=label, exact=True).last.click()

    def sees(self, text):
        """In the newest message, and without scrolling."""
        expect(self.newest.get_by_text(text).first).to_be_in_viewport()


@contextmanager
def visiting(url, width=1100, height=760, **context):
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_page(viewport={"width": width, "height": height}, **context)
        page.set_default_timeout(60_000)
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(url)
        yield Visitor(page)
        browser.close()
    assert not errors
