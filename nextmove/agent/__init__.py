"""The reference agent loop, and Reflexion around it."""
