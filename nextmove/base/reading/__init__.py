"""How the reader and the base model's blend are trained, on scenes and on real turns."""
