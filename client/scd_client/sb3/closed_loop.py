"""The callback that gives each context its own weights and replay buffer, and switches within `model.learn`."""

from contextlib import AbstractContextManager
from functools import cached_property

from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from scd import Event, ScdError
from scd_client.sb3.buffers import drop_first_rows, restore_length
from scd_client.sb3.detection import DetectChangesCallback
from scd_client.sb3.memory import ModelMemory

CHECKPOINT_EVERY = 100
"""Calls of `env.step` between copies of the weights. Fewer cost more time, and lose less learning at a change."""

_FEWEST_ROWS = 2  # of a rollout, as advantages are divided by their spread


class ContextMemoryCallback(DetectChangesCallback):
    """Acts on the verdicts: each context has its own weights, optimisers, normalisation and replay buffer.

    It takes the options of `DetectChangesCallback`. Pass the same callback to every call of `learn`.

    Examples:
        >>> from stable_baselines3 import DQN
        >>> callback = ContextMemoryCallback()
        >>> model = DQN("MlpPolicy", "FrozenLake-v1", seed=0).learn(20, callback=callback)
        >>> callback.contexts
        [0]
    """

    @property
    def contexts(self) -> list[int]:
        """Those that have weights."""
        return self._memory.contexts

    def using(self, context: int) -> AbstractContextManager[None]:
        """Lend the model to a context for a `with` block, to evaluate, save or load its weights and buffer."""
        return self._memory.using(context)

    @cached_property
    def _memory(self) -> ModelMemory:
        if not hasattr(self, "model"):
            raise ScdError("the callback has no model yet; pass it to learn, or call init_callback(model)")
        past = self.detector.events()
        self._last_id = past[-1].id if past else 0
        self._checkpointed_at = 0
        return ModelMemory(self.model, past[-1].context if past else 0, self.detector.steps)

    def _on_training_start(self) -> None:
        super()._on_training_start()
        self._memory.resume(self.model, self._transitions.feed.quiet.steps)
        self._rollout = self.model.rollout_buffer if isinstance(self.model, OnPolicyAlgorithm) else None
        # The stream may have had events since the last call of `learn`, or that call may have been interrupted.
        self._pending = self.detector.events()
        self._catch_up()

    def _on_rollout_start(self) -> None:
        self._catch_up()
        self._foreign_rows = 0
        if self.n_calls - self._checkpointed_at >= CHECKPOINT_EVERY:
            self._checkpointed_at = self.n_calls
            self._memory.checkpoint()

    def _on_step(self) -> bool:
        super()._on_step()
        # The detector lags behind if it is fed in batches, and is ahead if others write to its stream too.
        self._memory.note_step(max(self._memory.steps + self.model.n_envs, self._transitions.feed.quiet.steps))
        if (rollout := self._rollout) is not None:
            rows = rollout.pos + 1  # this step is not in yet
            if rollout.buffer_size - rows >= _FEWEST_ROWS and self._follow():
                self._foreign_rows = rows
        return True

    def _on_rollout_end(self) -> None:
        if self._rollout is None:
            self._follow()  # no sooner, as SB3 holds on to one replay buffer throughout a rollout
        elif self._foreign_rows:
            drop_first_rows(self._rollout, self._foreign_rows)

    def _on_training_end(self) -> None:
        super()._on_training_end()
        self._catch_up()

    def _hear(self, events: list[Event]) -> None:
        self._pending += events
        super()._hear(events)

    def _catch_up(self) -> None:
        if self._rollout is not None:
            restore_length(self._rollout, self.model.n_steps)
        self._follow()

    def _follow(self) -> bool:
        """Apply the events that wait, and return whether the model left its weights."""
        events, self._pending, left = self._pending, [], False
        for event in events:
            if event.id > self._last_id:
                self._last_id = event.id
                left |= self._memory.apply(event)
        return left
