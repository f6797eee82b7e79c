"""Conversations in Discord, from a message that arrives to the answer that goes back."""
