"""A Stable-Baselines3 callback. It needs the `sb3` extra."""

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


class DetectChangesCallback(BaseCallback):  # type: ignore[misc]
    """Sends the transitions of `model.learn` to a detector, as the environment gave them, before `VecNormalize`.

    Each event is added to `events` and passed to `on_event`. The other options are those of `DetectChanges`.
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
        env = self.training_env
        self._normaliser = self.model.get_vec_normalize_env()
        seen = (self._normaliser.venv if self._normaliser else env).observation_space
        self._transitions = ParallelTransitions(seen, env.action_space, env.num_envs, self.detector, *self._options)
        self._transitions.start_from(self._normaliser.get_original_obs() if self._normaliser else self.model._last_obs)

    def _on_step(self) -> bool:
        step, normaliser = self.locals, self._normaliser
        observations, rewards, ended = step["new_obs"], step["rewards"], np.asarray(step["dones"], bool)
        truncated = ended & [info.get("TimeLimit.truncated", False) for info in step["infos"]]
        final = {index: step["infos"][index]["terminal_observation"] for index in np.flatnonzero(ended).tolist()}
        real = np.ones(len(ended), bool)
        if normaliser:
            observations, rewards = normaliser.get_original_obs(), normaliser.get_original_reward()
            for index, observation in final.items():
                real[index] = not self._was_clipped(observation)
                final[index] = normaliser.unnormalize_obs(observation)
        # On-policy algorithms give the environment clipped actions, and keep the raw ones in `actions`.
        actions = self._transitions.encode_actions(step.get("clipped_actions", step["actions"]))
        self._transitions.add(actions, observations, rewards, ended & ~truncated, truncated, final, real)
        self._announce()
        return True

    def _on_training_end(self) -> None:
        self._transitions.feed.close()
        self._announce()

    def _was_clipped(self, observation: Any) -> bool:
        """An episode's last observation is kept in normalised form alone, and clipping cannot be undone."""
        normaliser = self._normaliser
        if not normaliser.norm_obs:
            return False
        parts = (
            [observation[key] for key in normaliser.norm_obs_keys] if isinstance(observation, dict) else [observation]
        )
        return any((np.abs(part) >= np.float32(normaliser.clip_obs)).any() for part in parts)

    def _announce(self) -> None:
        report = self._transitions.feed.take()
        self.logger.record("scd/context", report.context)
        self.logger.record("scd/score", report.score)
        self.events += report.events
        if self._on_event is not None:
            for event in report.events:
                self._on_event(event)
