"""Held-out predictions to temperatures and thresholds."""
