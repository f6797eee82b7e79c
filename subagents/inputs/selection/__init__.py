"""From what someone typed to the repositories that they mean."""
