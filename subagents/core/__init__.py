"""The types that every layer shares: the caller, the scope, events, usage and approvals."""
