"""The reader: what the user means by a turn, whose text a block is, and whether a result tells of a failure."""
