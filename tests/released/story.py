"""What the recorder gave each release, and what its model answered."""

PATCH = ("fix.patch", b"--- a/hooks.py\n+++ b/hooks.py\n@@ -1 +1 @@\n-give_up()\n+retry()\n")
DRAFT = {"type": "fix", "subject": "retry late hooks", "body": "They timed out."}
MESSAGE = "fix: retry late hooks\n\nThey timed out."
FINDING = {
    "path": "hooks.py",
    "line": 1,
    "severity": "high",
    "message": "It retries for ever",
    "suggestion": "Count the attempts",
}
MINUTES = {
    "summary": "The release day was settled",
    "decisions": [{"text": "Ship on Friday", "messages": [2]}],
}

# The errands whose answers are cached. They run in the lobby, since a cache key hashes the paths
# of the repositories in sight, and privately, so that the lobby's messages stay the same.
CACHED = {
    "commitmsg": ({"file": PATCH, "private": True}, DRAFT),
    "review": ({"file": PATCH, "private": True}, {"findings": [FINDING]}),
    "summarize": ({"private": True}, MINUTES),
}

# A thread's three turns: one that was summed up, one with a tool call, one that was cut off.
FIRST_QUESTION, SUMMARY = "Which service takes payments?", "The member learnt that api does."
SECOND_QUESTION, SECOND_ANSWER = "What is its limit?", "Ten refunds a day."
LAST_QUESTION = "And who set that limit?"
LIMIT = "REFUNDS_A_DAY = 10"

# The rest is the workshop's: a second home, in which the bot was killed with long work under way.
SHOP_TEST = "! grep round_down prices.py"
CULPRIT = "Round prices down"
NOTE = "We deploy from the release branch."
SERVER_NOTE = "Ann owns the shop."
DRAFT_NOTES = "My own notes.\n"
TIDY_REQUEST = "Tidy my notes."
PULL_TITLE = "Add a price for gifts"
GIFT_PRICE = "GIFT = 5\n"
UNPUSHED = "Wrapping is free.\n"
RUNNING_QUESTION = "Do job-running."
QUEUED_QUESTION = "And what about vouchers?"
SCHEDULED_PROMPT = "Do job-scheduled."
