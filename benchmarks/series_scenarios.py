"""Generated sensor series. A source takes a generator and a length, and returns one row a step."""

import numpy as np


def noise(mean=0.0, spread=1.0):
    return lambda rng, n: mean + spread * rng.normal(size=n)


def autoregression(*weights, mean=0.0, shocks=None):
    def source(rng, n):
        values = (shocks or noise())(rng, n + 500).tolist()
        for t in range(len(weights), len(values)):
            values[t] += sum(weight * values[t - lag] for lag, weight in enumerate(weights, 1))
        return mean + np.array(values[500:])

    return source


def wave(period, spread=0.1, shape=np.sin):
    return lambda rng, n: shape(2 * np.pi * (np.arange(n) / period + rng.random())) + spread * rng.normal(size=n)


def sawtooth(phase):
    return phase / np.pi % 2 - 1


def square(phase):
    return np.sign(np.sin(phase))


def heartbeat(rng, n):
    """Narrow pulses at uneven intervals."""
    beats = np.zeros(n + 100)
    times = np.cumsum(rng.integers(70, 90, n // 70 + 2))
    beats[times[times < len(beats)]] = 1
    pulse = np.r_[-0.1, 0.4, 1, 0.3, -0.3, np.zeros(10), 0.2 * np.hanning(15)]
    return np.convolve(beats, pulse)[100 : n + 100] + 0.02 * rng.normal(size=n)


def gait(period, style):
    """Six channels that repeat a stride whose pace and vigour wander. `style` seeds the stride's shape."""
    harmonics = np.random.default_rng(style).normal(size=(5, 12)).view(complex) / np.arange(1, 6)[:, None]

    def source(rng, n):
        phase = np.cumsum(1 + 0.01 * autoregression(0.98)(rng, n)) * 2 * np.pi / period
        vigour = 1 + 0.02 * autoregression(0.99)(rng, n)
        strides = (np.exp(1j * np.outer(phase, np.arange(1, 6))) @ harmonics).real
        return vigour[:, None] * strides + 0.2 * rng.normal(size=(n, 6))

    return source


def channels(*sources):
    return lambda rng, n: np.column_stack([source(rng, n) for source in sources])


def heavy_tailed(freedom):
    return lambda rng, n: rng.standard_t(freedom, n)


def spliced(rng, sources, length):
    """One stretch from each source, of about `length` steps. Returns the rows and where the later stretches start."""
    parts = [source(rng, int(rng.integers(0.9 * length, 1.1 * length))) for source in sources]
    return np.concatenate(parts), np.cumsum([len(part) for part in parts[:-1]]).tolist()


CHANGES = {
    "mean by 3 sigma": (noise(), noise(3)),
    "mean by 2 sigma": (noise(), noise(-2)),
    "mean by 1 sigma": (noise(), noise(1)),
    "mean by 0.5 sigma": (noise(), noise(0.5)),
    "spread times 3": (noise(), noise(0, 3)),
    "spread times 2": (noise(), noise(0, 2)),
    "noisy and constant": (noise(), noise(0, 0)),
    "mean by 2, Cauchy noise": (heavy_tailed(1), lambda rng, n: 2 + rng.standard_t(1, n)),
    "AR(1) 0.2 and 0.8": (autoregression(0.2), autoregression(0.8)),
    "jump in AR(1) 0.98": (autoregression(0.98), autoregression(0.98, mean=60)),
    "period 20 and 25": (wave(20, 0.3), wave(25, 0.3)),
    "sawtooth reversed": (wave(40, shape=sawtooth), wave(-40, shape=sawtooth)),
    "two gaits, 6 channels": (gait(50, 1), gait(50, 2)),
    "1 channel of 16": (channels(*[noise()] * 16), channels(*[noise()] * 15, noise(2))),
}
"""Pairs of contexts that take turns."""

QUIET = {
    "white": noise(),
    "AR(1) 0.95": autoregression(0.95),
    "AR(2), ringing": autoregression(1.6, -0.9),
    "Student t(3)": heavy_tailed(3),
    "Cauchy": heavy_tailed(1),
    "AR(1) 0.8, t(3) shocks": autoregression(0.8, shocks=heavy_tailed(3)),
    "log-normal": lambda rng, n: rng.lognormal(size=n),
    "quantised": lambda rng, n: np.round(0.4 * autoregression(0.7)(rng, n)),
    "rare events": lambda rng, n: rng.poisson(0.02, n).astype(float),
    "period 37.3": wave(37.3),
    "period 37.3, no noise": wave(37.3, 0),
    "two periods": lambda rng, n: wave(44, 0.01)(rng, n) + wave(108.7, 0)(rng, n),
    "period 300": wave(300, 0.05),
    "period 1,440": wave(1440, 0.05),
    "square wave, period 100": wave(100, 0.05, square),
    "heartbeat": heartbeat,
    "random walk": autoregression(1.0),
    "gait, 6 channels": gait(50, 1),
    "8 white channels": channels(*[noise()] * 8),
}

DRIFTS = {
    "mean drifts by 20 sigma": lambda rng, n: np.linspace(0, 20, n) + rng.normal(size=n),
    "spread drifts tenfold": lambda rng, n: np.geomspace(1, 10, n) * rng.normal(size=n),
    "period 5,000, noisy": wave(5000, 0.3),
    "random walk under noise": lambda rng, n: 0.1 * autoregression(1.0)(rng, n) + rng.normal(size=n),
}
"""Series that change all the time, and never at once."""
