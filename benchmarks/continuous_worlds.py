"""Streams of continuous transitions with known changes, for the benchmark and the tests.

A plan has a letter for each segment. A is the usual world, B and C differ from it, and a is A changed in part.
"""

from dataclasses import replace
from functools import partial

import gymnasium as gym
import numpy as np

from benchmarks.discrete_scenarios import Labelled

WHOLE, PART = "ABACBCAB", "AaAaA"
NAMES = ("states", "actions", "rewards", "next_states", "terminated", "truncated")


def lay_out(rng, plan, length):
    lengths = (length * rng.uniform(0.8, 1.2, len(plan))).astype(int)
    return [0, *np.cumsum(lengths)[:-1].tolist()], np.repeat(list(plan), lengths)


def swing_up(state):
    cos, sin, speed = state
    return np.clip([-10 * sin - 2 * speed if cos > 0.85 else -speed * (speed**2 / 2 + 15 * (cos - 1))], -2, 2)


# Each has its constants in A, B and C, a sensor noise, and a policy that solves it.
GYMNASIUM = {
    "Pendulum-v1": ([{"g": 10.0, "l": 1.0}, {"g": 8.5, "l": 1.0}, {"g": 10.0, "l": 0.8}], 0.02, swing_up),
    "CartPole-v1": (
        [{"force_mag": 10.0, "length": 0.5}, {"force_mag": 12.0, "length": 0.5}, {"force_mag": 10.0, "length": 0.4}],
        0.01,
        lambda state: int(state @ [0.1, 0.5, 5, 1] > 0),
    ),
    "MountainCar-v0": (
        [{"force": 0.001, "gravity": 0.0025}, {"force": 0.0013, "gravity": 0.0025}, {"force": 0.001, "gravity": 0.003}],
        0.00005,
        lambda state: 2 * int(state[1] > 0),
    ),
    "MountainCarContinuous-v0": (
        [{"power": 0.0015}, {"power": 0.002}, {"power": 0.001}],
        0.0001,
        lambda state: np.clip([100 * state[1]], -1, 1),
    ),
    "Acrobot-v1": (
        [{"LINK_MASS_2": mass, "LINK_LENGTH_1": length} for mass, length in ((1.0, 1.0), (1.6, 1.0), (1.0, 1.4))],
        0.005,
        lambda state: 2 * int(state[5] > 0),
    ),
}


def gymnasium(name, rng, plan=WHOLE, length=3000, noisy=True, learning=False):
    """Random actions; or, with `learning`, a policy that goes from random to skilled over the stream."""
    constants, noise, skilled = GYMNASIUM[name]
    env, rows = gym.make(name, disable_env_checker=True), []
    env.action_space.seed(int(rng.integers(2**31)))
    starts, letters = lay_out(rng, plan, length)

    def sensed(state):
        return state + rng.normal(size=len(state)) * noise * noisy

    state = sensed(env.reset(seed=int(rng.integers(2**31)))[0])
    for step, letter in enumerate(letters):
        vars(env.unwrapped).update(constants["ABC".index(letter)])
        skill = learning * min(0.97, 1.5 * step / len(letters))
        action = skilled(state) if rng.random() < skill else env.action_space.sample()
        following, reward, terminated, truncated, _ = env.step(action)
        rows.append((state, action, reward, following := sensed(following), terminated, truncated))
        state = sensed(env.reset()[0]) if terminated or truncated else following
    return Labelled(dict(zip(NAMES, map(np.array, zip(*rows, strict=True)), strict=True)), starts, plan)


def linear(rng, plan=WHOLE, length=3000, width=4, noise=0.1, change=0.3, tails=None):
    """x' = A x + B u + noise. In B the actions are stronger, and in C the state decays faster."""
    starts, letters = lay_out(rng, plan, length)
    drift = 0.9 * np.linalg.qr(rng.normal(size=(width, width)))[0]
    push = rng.normal(size=(2, width))
    actions = rng.uniform(-1, 1, (len(letters), 2))
    shape = (len(letters), width)
    kicks = noise * (rng.standard_t(tails, shape) if tails else rng.normal(size=shape))
    kicks += actions @ push * (1 + change * (letters == "B"))[:, None]
    states = np.zeros((len(letters) + 1, width))
    for step, letter in enumerate(letters):
        states[step + 1] = states[step] @ drift * (1 - change * (letter == "C")) + kicks[step]
    return Labelled({"states": states[:-1], "actions": actions, "next_states": states[1:]}, starts, plan)


PUDDLE = np.array([[0.55, 0.1], [0.9, 0.5]])
MOVES = {"north": (0, 1), "east": (1, 0), "south": (0, -1), "west": (-1, 0)}


def field(rng, plan=PART, length=3000, part="current"):
    """A walker on the unit square, with named moves. In a, PUDDLE has a `current` or a `toll`, or the `goal` moves."""
    starts, letters = lay_out(rng, plan, length)
    actions = rng.choice(list(MOVES), len(letters))
    states, following = np.empty((2, len(letters), 2))
    truncated, kicks = np.arange(len(letters)) % 20 == 19, rng.normal(0, 0.01, states.shape)
    wet = np.zeros(len(letters), bool)
    for step, letter in enumerate(letters):
        state = states[step] = rng.random(2) if truncated[step - 1] or not step else following[step - 1]
        wet[step] = letter == "a" and (PUDDLE[0] < state).all() and (state < PUDDLE[1]).all()
        move = 0.05 * np.array(MOVES[actions[step]]) + (0.06 * (wet[step] and part == "current"), 0)
        following[step] = np.clip(state + move + kicks[step], 0, 1)
    goals = np.where((letters == "a")[:, None] & (part == "goal"), 0.3, 0.8)
    rewards = rng.normal(0, 0.05, len(letters)) - np.linalg.norm(states - goals, axis=1) - wet * (part == "toll")
    columns = {"states": states, "actions": actions, "rewards": rewards, "next_states": following}
    return Labelled(columns | {"truncated": truncated}, starts, plan, regions={"a": []})


def padded(world, rng, **options):
    """Adds four states that have nothing to do with the rest: two of noise, a random walk and a clock."""
    stream = world(rng, **options)
    extra = rng.normal(size=(len(stream) + 1, 4))
    extra[:, 2], extra[:, 3] = extra[:, 2].cumsum(), np.arange(len(extra))
    states, following = stream.columns["states"], stream.columns["next_states"]
    wider = {"states": np.hstack([states, extra[:-1]]), "next_states": np.hstack([following, extra[1:]])}
    return replace(stream, columns=stream.columns | wider)


def interleaved(world, rng, copies=8, **options):
    """Deals each segment out as if several copies of the world had played it side by side."""
    stream = world(rng, **options)
    segments = np.split(np.arange(len(stream)), stream.starts[1:])
    order = np.concatenate(
        [steps[np.argsort(np.arange(len(steps)) % -(-len(steps) // copies), kind="stable")] for steps in segments]
    )
    return replace(stream, columns={name: column[order] for name, column in stream.columns.items()})


pendulum = partial(gymnasium, "Pendulum-v1")
WORLDS = {
    f"{name.split('-')[0]}, {label}": partial(gymnasium, name, **options)
    for name in GYMNASIUM
    for label, options in (
        ("random", {}),
        ("noise-free", {"noisy": False}),
        ("learning", {"learning": True}),
        ("learning, noise-free", {"learning": True, "noisy": False}),
    )
} | {
    "Pendulum, 4 idle states": partial(padded, pendulum),
    "CartPole, 4 idle states": partial(padded, partial(gymnasium, "CartPole-v1")),
    "Pendulum, 8 copies": partial(interleaved, pendulum),
    "Pendulum, 500 copies": partial(interleaved, pendulum, copies=500),
    "Pendulum, short segments": partial(pendulum, length=500),
    "linear, 1 state": partial(linear, width=1),
    "linear, 4 states": linear,
    "linear, noise-free, 3%": partial(linear, noise=0, change=0.03),
    "linear, heavy tails": partial(linear, tails=3),
    "linear, 32 states": partial(linear, width=32),
    "field, local current": field,
    "field, local toll": partial(field, part="toll"),
    "field, moved goal": partial(field, part="goal"),
}
