"""Bare copies of the team's remote repositories, which Gofer keeps fetched."""
