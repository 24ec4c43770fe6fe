"""Temporal, MCP, OpenTelemetry and embeddings. Each module needs its own extra."""
