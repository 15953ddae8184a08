"""Logs replayed through the proxy over HTTP, with the logged agent as its upstream."""
