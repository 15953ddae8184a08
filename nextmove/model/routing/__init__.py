"""Which answerer takes a question."""
