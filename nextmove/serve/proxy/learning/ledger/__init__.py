"""The proxy's records, in one SQLite file: agents, episodes, models and what became of them."""
