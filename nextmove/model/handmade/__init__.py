"""Generation 1 of the scorer. Stored heads depend on all of it, so it is frozen."""
