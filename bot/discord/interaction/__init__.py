"""The bot and the base of its cogs, which answer commands and clicks."""
