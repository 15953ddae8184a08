"""What the wire adds to `/nextmove/metrics`. No label holds anything that a caller wrote."""

from prometheus_client import Counter, Gauge, Histogram

REQUESTS = Counter("nextmove_proxy_requests", "Requests, by API, answerer and status.", ["api", "by", "status"])
OPEN = Gauge("nextmove_proxy_open_requests", "Requests that are being answered.")
FAULTS = Counter("nextmove_proxy_faults", "Times that the gate was late or raised, or a report was dropped.", ["kind"])
DECIDING = Histogram(
    "nextmove_proxy_deciding_seconds",
    "Time that a request waited for the gate.",
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1),
)
