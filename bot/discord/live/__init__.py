"""A run as a channel sees it: where it speaks, its status message and its approvals."""
