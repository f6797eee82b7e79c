"""Reading a forge's issues, and writing to it with consent: for agents, buttons and commands."""
