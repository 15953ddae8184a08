"""The proxy: it stands at an agent's base URL, takes the turns that the gate is sure of, and forwards the rest."""
