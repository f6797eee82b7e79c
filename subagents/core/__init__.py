"""What every layer speaks of: who asks, what they see, events, usage and approvals."""
