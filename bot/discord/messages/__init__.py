"""Text and replies as data, within Discord's limits and safe for a channel."""
