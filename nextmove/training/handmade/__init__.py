"""The trainer of generation 1."""
