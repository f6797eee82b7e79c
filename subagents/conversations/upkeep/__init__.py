"""What happens to a conversation between its turns: news of its pull request, and expiry."""
