"""What a good commit message is in a given repository, and the hook that proposes one."""
