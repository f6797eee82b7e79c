"""Tables, their queries and their migrations. One module a topic."""
