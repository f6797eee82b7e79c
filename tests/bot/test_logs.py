import json
import subprocess
import sys

import pytest

from tests.support.discord_server import TOKEN

STRANGERS = "ghp_" + "a1B2" * 9
PROGRAM = """
import logging, sys, threading, warnings
from bot.logs import start_logging
from subagents.engine import Engine
from subagents.settings import load_settings

settings = load_settings()
start_logging(settings, Engine(settings).redact)
text = f"{settings.discord_token} and {sys.argv[1]}"

def fail():
    raise RuntimeError("outer") from ValueError(text)

logging.getLogger("bot").info("One\\nline: %s", text, extra={"facts": {"detail": text}})
logging.getLogger("discord").debug("A whole request")
logging.getLogger("other").error("Wrong %d", text)
warnings.warn(text)
thread = threading.Thread(target=fail)
thread.start()
thread.join()
"""


@pytest.mark.parametrize("style", ["json", "text"])
def test_no_secret_reaches_the_log_by_any_road(set_env, style):
    set_env(DISCORD_TOKEN=TOKEN, GOFER_LOG_FORMAT=style, GOFER_LOG_LEVEL="DEBUG")

    command = [sys.executable, "-c", PROGRAM, STRANGERS]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr

    assert log.count("[redacted] and [redacted]") == 5
    assert "ValueError" in log
    assert "One\\nline" in log
    assert not any(hidden in log for hidden in (TOKEN, STRANGERS, "A whole request"))
    if style == "json":
        levels = [json.loads(line)["level"] for line in log.splitlines()]
        assert levels == ["info", "error", "warning", "error"]
