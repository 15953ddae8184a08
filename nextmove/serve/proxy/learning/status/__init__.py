"""What the ledger says, for `nextmove status`, the page and Prometheus."""
