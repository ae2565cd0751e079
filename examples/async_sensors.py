"""Send several sensors to a server at once: python examples/async_sensors.py [SERVER_URL]"""

import asyncio
import sys
import uuid

import numpy as np

from scd_client import AsyncClient


async def watch(client, pump, fault_at):
    rng = np.random.default_rng(pump)
    detector = await client.stream(f"pump-{pump}-{uuid.uuid4().hex[:4]}")
    for start in range(0, 3000, 100):
        pressure = rng.normal(5.0, 0.1, 100)
        vibration = rng.normal(0.0, 1.0 if start < fault_at else 3.0, 100)
        report = await detector.update_many(states=np.column_stack([pressure, vibration]))
        for event in report.events:
            print(f"pump {pump}: {event.verdict} since step {event.changed_at}")


async def main():
    async with AsyncClient(*sys.argv[1:]) as client:
        await asyncio.gather(watch(client, 1, fault_at=1000), watch(client, 2, fault_at=2000))


asyncio.run(main())
