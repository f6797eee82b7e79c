"""Conversations with the chat agent. Discord and the terminal both drive them through `queue`."""
