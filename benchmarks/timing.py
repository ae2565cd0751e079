import time


def best_seconds(job, rounds=5):
    """The least processor time of several runs, which is the figure that other load disturbs least."""
    times = []
    for _ in range(rounds):
        started = time.process_time()
        job()
        times.append(time.process_time() - started)
    return min(times)
