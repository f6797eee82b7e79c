"""The talk with an outside agent, over ACP.

`session` makes Gofer's requests, and `task` leads one task from its prompt to its end. `updates`
turns what the agent reports into events, and `asks` answers what it asks.
"""
