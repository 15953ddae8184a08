"""Jev's wire contract."""
