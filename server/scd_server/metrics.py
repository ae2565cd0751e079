"""What /metrics shows. No label holds a stream's name, so the page is small and tells no secrets."""

from prometheus_client import Counter, Gauge, Histogram

REQUEST_SECONDS = Histogram(
    "scd_request_seconds",
    "Time taken to answer a request",
    ["route", "status"],
    buckets=(0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10),
)
STEPS = Counter("scd_steps", "Steps stored")
EVENTS = Counter("scd_events", "Events stored", ["verdict"])
BATCHES = Counter("scd_batches", "Batches stored")
COMMITS = Counter("scd_commits", "Commits of one or more batches")
RESENDS = Counter("scd_resends", "Batches sent again and answered with their first reply")
LOST_RACES = Counter("scd_lost_races", "Appends tried again because another server wrote first")
LOAD_SECONDS = Histogram("scd_load_seconds", "Time taken to bring a stream into memory", buckets=(0.01, 0.1, 1, 10))
CACHED_STREAMS = Gauge("scd_cached_streams", "Idle streams held in memory")
CACHED_BYTES = Gauge("scd_cached_bytes", "Estimated size of the idle streams held in memory")
