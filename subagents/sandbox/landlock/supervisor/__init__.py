"""The process that confines one command under Landlock. Only that process imports this."""
