"""`nextmove inspect`: what is read in some logs, without a model."""
