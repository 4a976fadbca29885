"""The MCP server, through which the owner's assistant queues work and reads how it went."""
