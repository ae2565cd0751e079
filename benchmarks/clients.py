"""The HTTP clients beside hand-written httpx calls, and the wrappers beside the bare environment.

python -m benchmarks.clients
"""

import asyncio
import itertools
import time
from functools import partial

import gymnasium as gym
import httpx
import numpy as np

from scd import Detector
from scd_client import AsyncClient, Client
from scd_client.gym import DetectChanges, VectorDetectChanges
from scd_server.process import ServerProcess

NAMES = (f"stream-{number}" for number in itertools.count())


def best(*jobs, repeats=3):
    """Each job's least wall time, and least processor time in this process. They take turns, to share any noise."""
    times = np.empty((repeats, 2, len(jobs)))
    for repeat, (index, job) in itertools.product(range(repeats), enumerate(jobs)):
        wall, processor = time.perf_counter(), time.process_time()
        job()
        times[repeat, :, index] = time.perf_counter() - wall, time.process_time() - processor
    return times.min(axis=0)


def by_hand(http, batches):
    path = f"/v1/streams/{next(NAMES)}/steps"
    for batch in batches:
        http.post(path, json={name: column.tolist() for name, column in batch.items()}).raise_for_status().json()


def blocking(client, batches):
    detector = client.stream(next(NAMES))
    for batch in batches:
        detector.update_many(**batch)


async def awaiting(url, batches):
    async with AsyncClient(url) as client:
        detector = await client.stream(next(NAMES))
        for batch in batches:
            await detector.update_many(**batch)


def time_clients(client):
    rng = np.random.default_rng(0)
    cases = {
        "1 symbol": [{"actions": rng.integers(4, size=1)} for _ in range(200)],
        "10,000 symbols": [{"actions": rng.integers(4, size=10_000)} for _ in range(30)],
        "1,000 rows of 8 sensors": [{"states": rng.normal(size=(1000, 8))} for _ in range(20)],
    }
    with httpx.Client(base_url=client.url, timeout=120, trust_env=False) as http:
        for name, batches in cases.items():
            (peer, sync, concurrent), _ = best(
                partial(by_hand, http, batches),
                partial(blocking, client, batches),
                lambda batches=batches: asyncio.run(awaiting(client.url, batches)),
            )
            print(
                f"{name} a batch: Client {1000 * sync / len(batches):.1f} ms, {peer / sync:.2f}x the rate of "
                f"httpx.post(json=); AsyncClient {peer / concurrent:.2f}x"
            )
    (small, large), _ = best(
        *(partial(blocking, client, [{"actions": rng.integers(4, size=n)}]) for n in (300_000, 3_000_000))
    )
    print(f"one call of 3,000,000 symbols: {large:.2f} s, {large / small:.1f}x that of 300,000 (target: at most 12x)")


def loop(make, steps):
    env = make()
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(997)]
    is_single = isinstance(env, gym.Env)
    for action in itertools.islice(itertools.cycle(actions), steps):
        _, _, terminated, truncated, _ = env.step(action)
        if is_single and (terminated or truncated):
            env.reset()
    env.close()


def request_gaps(client, steps):
    """The median and 95th percentile of the time between background requests, while the environment runs flat out."""
    detector, starts = client.stream(next(NAMES)), []
    send = detector.update_many

    def timed(**columns):
        starts.append(time.perf_counter())
        return send(**columns)

    detector.update_many = timed
    loop(lambda: DetectChanges(gym.make("Pendulum-v1"), detector), steps)
    return np.percentile(np.diff(starts), [50, 95])


def time_wrappers(client):
    cases = [
        ("Pendulum-v1", partial(gym.make, "Pendulum-v1"), DetectChanges, 20_000, " (target: at most 2x)"),
        ("FrozenLake-v1", partial(gym.make, "FrozenLake-v1"), DetectChanges, 20_000, ""),
        ("16 x Pendulum-v1", partial(gym.make_vec, "Pendulum-v1", 16, "sync"), VectorDetectChanges, 1500, ""),
    ]
    for name, make, wrapper, steps, target in cases:
        (bare, embedded, remote), work = best(
            partial(loop, make, steps),
            partial(loop, lambda make=make, wrapper=wrapper: wrapper(make(), Detector()), steps),
            partial(loop, lambda make=make, wrapper=wrapper: wrapper(make(), client.stream(next(NAMES))), steps),
        )
        print(
            f"{name}: the loop takes {embedded / bare:.2f}x as long embedded, {remote / bare:.2f}x remote{target}; "
            f"in processor time {work[1] / work[0]:.2f}x and {work[2] / work[0]:.2f}x"
        )
    median, high = 1000 * request_gaps(client, 60_000)
    print(f"between background requests: median {median:.0f} ms, 95% within {high:.0f} ms (target: 50 ms)")


def main():
    with ServerProcess() as server, Client(server.url) as client:
        time_clients(client)
        time_wrappers(client)


if __name__ == "__main__":
    main()
