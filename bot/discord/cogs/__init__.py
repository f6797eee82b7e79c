"""The cogs, one module for each family of commands. Every `Feature` here loads at start-up."""
