"""The work in the background: training, trying, promoting and withdrawing models."""
