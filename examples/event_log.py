"""Watch a log of events, with no server: python examples/event_log.py"""

import random

from scd import Detector

HEALTHY = {
    "idle": ["request"],
    "request": ["cache hit", "cache hit", "query"],
    "cache hit": ["idle"],
    "query": ["idle"],
}
COLD_CACHE = HEALTHY | {"request": ["query", "query", "timeout"], "timeout": ["request"]}

rng, detector, event = random.Random(0), Detector(), "idle"
for step in range(6000):
    service = COLD_CACHE if 2000 <= step < 4000 else HEALTHY
    event = rng.choice(service.get(event, ["idle"]))
    if report := detector.update(action=event):
        print(f"step {step}: {report.verdict}, now context {report.context}")
