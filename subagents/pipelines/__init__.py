"""Pipelines: a team of subagents, declared once, then run durably or compiled for Claude Code.

A YAML file (`document`) or Python code (`builder`) gives a tree of nodes. `checking` turns that
tree into a `definition.Pipeline`, which `compiler` writes as Markdown and `runs` carries out.
"""
