"""Recorded streams of MuJoCo robots whose body, surroundings or task changes, and changes back."""

import hashlib
import tempfile
import warnings
from dataclasses import dataclass, field
from getpass import getuser
from pathlib import Path

import gymnasium as gym
import mujoco
import numpy as np

from benchmarks.continuous_worlds import NAMES, lay_out
from benchmarks.discrete_scenarios import Labelled

STAY = 5000  # steps in a context, on average

mujoco.set_mju_user_warning(warnings.warn)  # or it leaves a log in the working directory


@dataclass(frozen=True)
class Context:
    torso_mass: float = 1.0
    friction: float = 1.0
    damping: float = 1.0
    motors: tuple = ()
    """Factors, like those above, on the first few motors."""
    wind: float = 0.0
    """Newtons along the track, on every body."""
    target_speed: float | None = None
    """If there is one, the reward is for holding it rather than for going fast."""


@dataclass(frozen=True)
class Robot:
    env_id: str
    plan: str
    contexts: dict
    options: dict = field(default_factory=dict)

    def make(self):
        return gym.make(self.env_id, **self.options)


# The contexts of Alegre, Bazzan and da Silva (AAMAS 2021), who stay 40,000 steps in each.
CHEETAH = Robot(
    "HalfCheetah-v5",
    "ABCDCADB",
    {
        "A": Context(target_speed=1.5),
        "B": Context(target_speed=1.5, motors=(-1, -1)),
        "C": Context(target_speed=1.5, wind=-4),
        "D": Context(target_speed=2.0),
    },
)
HOPPER = Robot("Hopper-v5", "ABACBCAB", {"A": Context(), "B": Context(torso_mass=2), "C": Context(friction=0.25)})
# Held out: its changes were fixed before its first run. Tune nothing on it.
ANT = Robot(
    "Ant-v5",
    "ABCDACBD",
    {"A": Context(), "B": Context(torso_mass=2), "C": Context(damping=2), "D": Context(motors=(0.5,))},
    {"include_cfrc_ext_in_observation": False},
)


def random_actions(rng, steps, motors):
    return rng.uniform(-1, 1, (steps, motors))


def drifting_gait(rng, steps, motors):
    """A noisy oscillator for each motor. Tempo, strengths and lags wander, as they do while an agent learns."""

    def wandering(low, high, columns):
        knots = np.arange(0, steps + 2 * STAY, 2 * STAY)
        paths = rng.uniform(low, high, (columns, len(knots)))
        return np.column_stack([np.interp(np.arange(steps), knots, path) for path in paths])

    angles = wandering(0.4, 1.0, 1).cumsum(axis=0) + wandering(-np.pi / 2, np.pi / 2, motors)
    swings = wandering(0.3, 1.0, motors) * np.sin(angles + rng.uniform(0, 2 * np.pi, motors))
    return (swings + rng.normal(0, 0.2, swings.shape)).clip(-1, 1)


def _rebuild(model, usual, context):
    torso = model.body("torso").id
    model.body_mass[torso] = usual.body_mass[torso] * context.torso_mass
    model.body_inertia[torso] = usual.body_inertia[torso] * context.torso_mass
    model.geom_friction[:] = usual.geom_friction * context.friction
    model.dof_damping[:] = usual.dof_damping * context.damping
    model.actuator_gear[:] = usual.actuator_gear
    model.actuator_gear[: len(context.motors), 0] *= context.motors
    mujoco.mj_setConst(model, mujoco.MjData(model))


def simulate(robot, policy, rng):
    env, usual, rows = robot.make(), robot.make().unwrapped.model, []
    starts, letters = lay_out(rng, robot.plan, STAY)
    state, _ = env.reset(seed=int(rng.integers(2**31)))
    for step, action in enumerate(policy(rng, len(letters), usual.nu)):
        context = robot.contexts[letters[step]]
        if step in starts:
            _rebuild(env.unwrapped.model, usual, context)
        env.unwrapped.data.xfrc_applied[1:, 0] = context.wind  # a reset clears it
        following, reward, terminated, truncated, info = env.step(action)
        if context.target_speed is not None:
            reward -= info["reward_forward"] + abs(info["x_velocity"] - context.target_speed)
        rows.append((state, action, reward, following, terminated, truncated))
        state = env.reset()[0] if terminated or truncated else following
    return dict(zip(NAMES, map(np.array, zip(*rows, strict=True)), strict=True)) | {"starts": np.array(starts)}


def cached(compute, *key):
    """The named arrays that `compute` returns, kept in the temporary folder under everything that they depend on."""
    folder = Path(tempfile.gettempdir(), f"scd-robots-{getuser()}")
    file = folder / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}.npz"
    if not file.exists():
        folder.mkdir(mode=0o700, exist_ok=True)
        np.savez(draft := file.with_suffix(".draft.npz"), **compute())
        draft.replace(file)
    with np.load(file) as arrays:
        return dict(arrays)


def recorded(robot, policy, seed):
    key = robot, policy.__name__, seed, mujoco.__version__, gym.__version__, Path(__file__).read_text()
    columns = cached(lambda: simulate(robot, policy, np.random.default_rng(seed)), *key)
    starts = columns.pop("starts").tolist()
    return Labelled(columns, starts, robot.plan)
