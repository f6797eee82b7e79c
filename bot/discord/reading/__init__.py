"""Reading messages, attachments and a channel's history."""
