"""`gofer` with no command: the agent in summary mode, in plain lines or on the screen."""
