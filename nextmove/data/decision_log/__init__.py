"""The decision log's format, for its writers and its readers."""
