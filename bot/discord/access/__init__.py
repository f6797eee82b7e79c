"""Whom the bot serves, and who can see a channel."""
