"""The callback that sends a model's transitions to a detector."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

import scd
from scd.verdicts import Event
from scd_client.gym.parallel import ParallelTransitions
from scd_client.gym.spaces import Summary

if TYPE_CHECKING:
    from scd_client.gym.feed import AnyDetector

_RAW_TERMINAL = "scd.terminal_observation"


class DetectChangesCallback(BaseCallback):  # type: ignore[misc]
    """Sends the transitions of `model.learn` to a detector, as the environment gave them, before `VecNormalize`.

    Each event is added to `events` and passed to `on_event`. The other options are those of `DetectChanges`.

    Examples:
        >>> from stable_baselines3 import A2C
        >>> callback = DetectChangesCallback()
        >>> model = A2C("MlpPolicy", "FrozenLake-v1", seed=0).learn(20, callback=callback)
        >>> callback.detector.steps, callback.events
        (20, [])
    """

    def __init__(
        self,
        detector: "AnyDetector | None" = None,
        on_event: Callable[[Event], object] | None = None,
        *,
        check_every: int | None = None,
        state: Summary | None = None,
        action: Summary | None = None,
        rewards: bool = True,
    ) -> None:
        super().__init__()
        self.detector = scd.Detector() if detector is None else detector
        self.events: list[Event] = []
        self._on_event = on_event
        self._options = check_every, state, action, rewards

    def _on_training_start(self) -> None:
        self._normaliser = normaliser = self.model.get_vec_normalize_env()
        env = normaliser.venv if normaliser else self.training_env
        if normaliser and not isinstance(env.step_wait, _KeepTerminals):
            env.step_wait = _KeepTerminals(env.step_wait)
        self._transitions = ParallelTransitions(
            env.observation_space, self.training_env.action_space, env.num_envs, self.detector, *self._options
        )
        self._transitions.start_from(normaliser.get_original_obs() if normaliser else self.model._last_obs)

    def _on_step(self) -> bool:
        step, normaliser = self.locals, self._normaliser
        if normaliser:
            observations, rewards, key = normaliser.get_original_obs(), normaliser.get_original_reward(), _RAW_TERMINAL
        else:
            observations, rewards, key = step["new_obs"], step["rewards"], "terminal_observation"
        ended = np.asarray(step["dones"], bool)
        truncated = ended & [info.get("TimeLimit.truncated", False) for info in step["infos"]]
        final = {index: step["infos"][index][key] for index in np.flatnonzero(ended).tolist()}
        # On-policy algorithms give the environment clipped actions, and keep the raw ones in `actions`.
        actions = self._transitions.encode_actions(step.get("clipped_actions", step["actions"]))
        self._transitions.add(actions, observations, rewards, ended & ~truncated, truncated, final, np.ones_like(ended))
        self._announce()
        return True

    def _on_training_end(self) -> None:
        self._transitions.feed.close()
        self._announce()

    def _announce(self) -> None:
        report = self._transitions.feed.take()
        self.logger.record("scd/context", report.context)
        self.logger.record("scd/score", report.score)
        self._hear(report.events)

    def _hear(self, events: list[Event]) -> None:
        self.events += events
        if self._on_event is not None:
            for event in events:
                self._on_event(event)


class _KeepTerminals:
    """A `step_wait` that also files each terminal observation under a key that no wrapper above rewrites.

    `VecNormalize` rounds and clips the usual entry beyond repair. A `VecEnvWrapper` cannot do this job, as
    `EvalCallback` needs the training and evaluation environments to have the same wrappers.
    """

    def __init__(self, step_wait: Callable[[], Any]) -> None:
        self._step_wait = step_wait

    def __call__(self) -> Any:
        *_, infos = result = self._step_wait()
        for info in infos:
            if "terminal_observation" in info:
                info[_RAW_TERMINAL] = info["terminal_observation"]
        return result
