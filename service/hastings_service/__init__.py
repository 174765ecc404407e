"""The HTTP API, the dashboard, the client and the command line."""
