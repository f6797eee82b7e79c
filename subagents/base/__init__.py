"""General-purpose code that knows nothing about Gofer: errors, text, files and processes."""
