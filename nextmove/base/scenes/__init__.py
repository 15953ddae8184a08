"""Short model-labelled scenes that differ in one phrase, from which the reader learns."""
