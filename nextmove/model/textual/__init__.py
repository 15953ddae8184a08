"""Generation 2: the structural facts with no list of words, and simple methods weighed with the head."""
