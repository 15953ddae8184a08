"""A simulated personal assistant's world, of the same kind as REFLEX-Sim. See docs/paper.md."""

TRAINING_TASKS = 4000
