"""The tools of the MCP servers that the operator names."""
