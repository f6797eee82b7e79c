"""Pipelines: a team of subagents, declared once, then run durably or compiled for Claude Code.

A file (`document`) or the `builder` is `checking`'s input, and a `definition.Pipeline` its output.
`compiler` turns that into Markdown; `runs` carries it out.
"""
