"""What search, summarize and explain do in code, before and after the model is asked."""
