"""The sandbox that confines the agent's shell and every test run."""
