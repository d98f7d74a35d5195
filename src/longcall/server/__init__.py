"""The MCP front door, with all knowledge of the SDK's server seams."""
