"""What gives a question's options their probabilities."""
