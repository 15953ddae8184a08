"""One conversation in any dialect, as events. It knows no files."""
