"""The pendulum as a Gymnasium environment."""

import math
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from scd.errors import InvalidInput
from scd.steps import TERMINATED, TRUNCATED, Batch
from scd_client.pendulum import physics
from scd_client.pendulum.physics import Floats


@dataclass(frozen=True)
class Conditions:
    wind: float = 0.0
    arc: tuple[float, float] = (-math.pi, math.pi)
    """The angles at which the wind blows."""
    aim: float = 0.0
    """The angle with the highest reward."""
    sensor_noise: float = 0.0
    """The deviation of the noise on the observed angle and velocity."""


class WindyPendulum(gym.Env[Floats, Floats]):
    """Swing up and hold for ten seconds. A state is (angle, velocity), and an action is a torque, clipped to 5."""

    def __init__(self, conditions: Conditions | None = None) -> None:
        # Full torque and wind for all of the allowed turn stay well below this speed.
        bounds = np.array([math.pi, 100.0])
        self.observation_space = gym.spaces.Box(-bounds, bounds, dtype=np.float64)
        self.action_space = gym.spaces.Box(-physics.MAX_TORQUE, physics.MAX_TORQUE, (1,), np.float64)
        self.body = np.zeros(physics.SENSOR_NOISE + 1)
        self.noise = np.zeros((0, 3))
        self.change(conditions or Conditions())

    def change(self, conditions: Conditions) -> None:
        self.body[physics.WIND :] = conditions.wind, *conditions.arc, conditions.aim, conditions.sensor_noise

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        self.body[: physics.WIND] = math.pi, 0, 0, 0
        self.noise = self.np_random.standard_normal((physics.EPISODE_STEPS + 1, 3))
        state = np.empty(2)
        physics.observe(self.body, self.noise, state)
        return state, {}

    def step(self, action: Floats) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        self.require_running()
        torque = np.asarray(action, np.float64)
        if torque.size != 1 or not math.isfinite(torque.item()):
            raise InvalidInput(f"must be one finite torque, not {action!r}", "action")
        state = np.empty(2)
        reward, flags = physics.swing(self.body, self.noise, torque.item(), state)
        return state, reward, flags == TERMINATED, flags == TRUNCATED, {"is_success": self.balanced}

    def require_running(self) -> None:
        if self.body[physics.CLOCK] + 1 >= len(self.noise):
            raise gym.error.ResetNeeded("reset the pendulum before each episode")

    @property
    def balanced(self) -> bool:
        return bool(self.body[physics.STREAK] >= physics.BALANCED_STEPS)

    def outcome(self, steps: Batch) -> dict[str, float]:
        return {"success": int(self.balanced)}
