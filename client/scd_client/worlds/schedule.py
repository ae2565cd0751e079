"""Applies a schedule of changes to a Gymnasium world, and keeps the truth about them."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, SupportsFloat

import gymnasium as gym

from scd.errors import InvalidInput
from scd.verdicts import Region, Verdict

Env = gym.Env[Any, Any]


@dataclass(frozen=True)
class Segment:
    """A stretch of episodes in one context."""

    context: int
    setting: Any
    """What the world is changed to."""
    episodes: int
    delay: int = 0
    """Steps into the first episode at which the change falls. If that episode is shorter, it falls at its end."""
    base: int | None = None
    """The context of which this one is a partial change, in `region`."""
    region: Region = field(default_factory=list)


@dataclass(frozen=True)
class Switch:
    """A change that took place, with the verdict that it deserves. `step` is the first one under `context`."""

    step: int
    episode: int
    segment: int
    context: int
    verdict: Verdict
    base: int | None
    region: Region


def _call_change(env: Env, setting: Any) -> None:
    env.get_wrapper_attr("change")(setting)


class Scheduled(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Calls `change(env, setting)`, by default `env.change(setting)`, as each segment begins. The agent is not told.

    A reset with a seed starts the schedule again. After the last segment the world stays as it is.
    """

    def __init__(
        self, env: Env, segments: Sequence[Segment], change: Callable[[Env, Any], None] = _call_change
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, segments=segments, change=change, _disable_deepcopy=True)
        gym.Wrapper.__init__(self, env)
        if not segments or any(segment.episodes < 1 or segment.delay < 0 for segment in segments):
            raise InvalidInput("needs one or more, each of at least one episode and no negative delay", "segments")
        self.segments = list(segments)
        self.episodes = sum(segment.episodes for segment in segments)
        self._change = change
        self._start_over()

    @property
    def context(self) -> int:
        """The true context of the next step."""
        return self.segments[self._applied].context

    @property
    def steps_to_switch(self) -> int:
        return self._due - self.steps

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._start_over()
        self.episode += 1
        if self._applied < self.segment:
            self._switch()
        if self.episode == self._segment_end and self.episode < self.episodes:
            self.segment += 1
            self._segment_end += self.segments[self.segment].episodes
            self._due = self.steps + self.segments[self.segment].delay
            self.count(0)
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        outcome = self.env.step(action)
        self.count(1)
        return outcome

    def count(self, steps: int) -> None:
        """Note steps that were taken on `env` directly, at most `steps_to_switch` of them."""
        self.steps += steps
        if self.steps >= self._due:
            self._switch()

    def _start_over(self) -> None:
        self.steps, self.episode, self.segment = 0, -1, 0
        self.switches: list[Switch] = []
        self._applied, self._due = 0, sys.maxsize
        self._segment_end: int = self.segments[0].episodes
        self._change(self.env, self.segments[0].setting)

    def _switch(self) -> None:
        new = self.segments[self.segment]
        self._change(self.env, new.setting)
        if new.context != self.context:
            if any(old.context == new.context for old in self.segments[: self.segment]):
                verdict = Verdict.KNOWN_CONTEXT
            else:
                verdict = Verdict.NEW_CONTEXT if new.base is None else Verdict.PARTIAL_CHANGE
            self.switches.append(
                Switch(self.steps, self.episode, self.segment, new.context, verdict, new.base, new.region)
            )
        self._applied, self._due = self.segment, sys.maxsize
