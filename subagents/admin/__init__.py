"""The operator's controls: server settings, budgets, the audit log and data retention."""
