"""Discord as the front end of the engine's jobs: posting, editing and asking for approvals."""
