"""The wrappers for one environment and for a vector of them."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from scd import Detector, InvalidInput, Report
from scd_client.gym.feed import Feed, open_feed
from scd_client.gym.parallel import ParallelTransitions
from scd_client.gym.reports import vector_info
from scd_client.gym.spaces import Summary, encoder
from scd_client.remote.blocking import RemoteDetector

if TYPE_CHECKING:
    from scd_client.gym.feed import AnyDetector


class _Reporting:
    _feed: Feed
    env: Any

    @property
    def detector(self) -> "AnyDetector":
        return self._feed.detector

    def flush(self) -> Report:
        """Wait for the report on every step so far, with the events that no `info` has carried. Works after `close`."""
        self._feed.drain()
        return self._feed.take()

    def close(self, **options: Any) -> None:
        try:
            self._feed.close()
        finally:
            self.env.close(**options)


class DetectChanges(_Reporting, gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Sends every transition to `detector`, and adds the latest report to `info["scd"]`.

    Each event is in the report of exactly one `step`, so `if info["scd"]:` is true once per verdict.

    Args:
        detector: embedded or remote; left out, a new embedded one.
        check_every: wait for a verdict after this many steps and at each episode's end, which makes a run repeatable.
            Left out, an embedded detector answers every step and a remote one is fed in the background.
        state: a function that gives what to watch of an observation, in place of all its numbers.
        action: the same for an action.
        rewards: whether rewards are watched.
        settings: for the new detector, where none is passed. `env.spec` records them in place of the detector.

    Examples:
        >>> env = DetectChanges(gymnasium.make("FrozenLake-v1"))
        >>> observation, info = env.reset(seed=0)
        >>> *_, info = env.step(0)
        >>> info["scd"].verdict, info["scd"].steps
        ('no_change', 1)
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        detector: "AnyDetector | None" = None,
        *,
        check_every: int | None = None,
        state: Summary | None = None,
        action: Summary | None = None,
        rewards: bool = True,
        settings: dict[str, Any] | None = None,
    ) -> None:
        if isinstance(env, VectorEnv):
            raise InvalidInput("is a vector environment; wrap it in VectorDetectChanges", "env")
        if settings is not None:
            if detector is not None:
                raise InvalidInput("cannot go with a detector, which has its own", "settings")
            detector = Detector(**settings)
        gymnasium.Wrapper.__init__(self, env)
        self._encode_state = encoder(env.observation_space, state, "state").one
        self._encode_action = encoder(env.action_space, action, "action").one
        self._watches_rewards = rewards
        self._feed = open_feed(detector, check_every, list)
        self._steps_directly = self._feed.check_every == 1 and not isinstance(detector, RemoteDetector)
        self._state: Any = None
        self._autoresets, self._reset_is_due = _autoresets(env), False
        options = {"check_every": check_every, "state": state, "action": action, "rewards": rewards}
        RecordConstructorArgs.__init__(self, **options, settings=asdict(self.detector.settings), _disable_deepcopy=True)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._state, self._reset_is_due = self._encode_state(observation), False
        # Callers often discard this info, so events wait for the next step.
        return observation, {**info, "scd": self._feed.quiet}

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        taken = self._encode_action(action)
        observation, reward, terminated, truncated, info = self.env.step(action)
        feed, state = self._feed, self._state
        self._state = reached = self._encode_state(observation)
        earned = float(reward) if self._watches_rewards else None
        is_reset, self._reset_is_due = self._reset_is_due, self._autoresets and (terminated or truncated)
        if is_reset:
            pass  # the world made no such move
        elif self._steps_directly:
            report = feed.detector.update(
                state=state, action=taken, next_state=reached, reward=earned, terminated=terminated, truncated=truncated
            )
            feed.record(report)
        else:
            feed.add((state, taken, reached, earned, terminated, truncated), 1, terminated or truncated)
        return observation, reward, terminated, truncated, {**info, "scd": feed.take()}


def _autoresets(env: gymnasium.Env[Any, Any]) -> bool:
    """Whether the step after an episode's end is only a reset."""
    return isinstance(env, gymnasium.wrappers.Autoreset) or (
        isinstance(env, gymnasium.Wrapper) and _autoresets(env.env)
    )


class VectorDetectChanges(_Reporting, VectorWrapper):
    """As `DetectChanges`, for parallel copies of one world in any autoreset mode.

    The copies share a stream, so `info["scd"]` is one report, and `check_every` counts calls of `step`.

    Examples:
        >>> envs = VectorDetectChanges(gymnasium.make_vec("FrozenLake-v1", 4))
        >>> observations, info = envs.reset(seed=0)
        >>> *_, info = envs.step(envs.action_space.sample())
        >>> info["scd"].steps
        4
    """

    def __init__(
        self,
        env: VectorEnv[Any, Any, Any],
        detector: "AnyDetector | None" = None,
        *,
        check_every: int | None = None,
        state: Summary | None = None,
        action: Summary | None = None,
        rewards: bool = True,
    ) -> None:
        VectorWrapper.__init__(self, env)
        spaces = env.single_observation_space, env.single_action_space
        self._transitions = ParallelTransitions(*spaces, env.num_envs, detector, check_every, state, action, rewards)
        self._feed = self._transitions.feed
        # Before Gymnasium 1.4, all vectors of one world share their `metadata`, and the last one made sets its mode.
        stated = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", stated))
        self._running = np.ones(env.num_envs, bool)
        """False for copies whose next step is only a reset."""

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        mask = (options or {}).get("reset_mask", True)  # read first, as the environment removes it
        observations, info = self.env.reset(seed=seed, options=options)
        if not isinstance(info, dict):
            raise InvalidInput("VectorDetectChanges needs a dictionary as info; put DictInfoToList outside it")
        self._running |= mask
        self._transitions.start_from(observations)
        return observations, info | vector_info(self._feed.quiet, self.num_envs)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        taken = self._transitions.encode_actions(actions)
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        ended, real, final = np.logical_or(terminated, truncated), self._running, {}
        if self._mode is AutoresetMode.NEXT_STEP:
            self._running = ~ended
        elif self._mode is AutoresetMode.SAME_STEP:
            final = {index: info["final_obs"][index] for index in np.flatnonzero(ended).tolist()}
        self._transitions.add(taken, observations, rewards, terminated, truncated, final, real)
        return observations, rewards, terminated, truncated, info | vector_info(self._feed.take(), self.num_envs)
