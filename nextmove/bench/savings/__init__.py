"""What the gate saves on nine sets of real logs, beside simpler gates and an oracle."""
