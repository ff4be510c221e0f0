"""A small HTTP server, and the status page's files. What it answers comes from the agent's `page` service."""
