"""Records to episodes."""
