"""What keeps an operator in control: server settings, budgets, the audit log and retention."""
