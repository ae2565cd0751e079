"""The paper's Algorithm 1: after each step, the module with the best quality trace takes over."""

import math
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from scd.jit import lean
from scd.steps import Batch
from scd_client.agents.memory import ContextMemory, L
from scd_client.agents.sources import Memory, Source, announce
from scd_client.learners.tape import Tape
from scd_client.pendulum.learner import Columns, Working, adjust, take_step
from scd_client.pendulum.networks import BASES, MODEL_BASES, VARIANCE, blank_module, share_of_more, surprise
from scd_client.pendulum.physics import Floats

TRACE_MEMORY = 0.9  # alpha
CRITICAL_QUALITY = 0.01  # lambda_0


class QualityTrace(Source):
    """A source for `ValueGradient` learners on a `WindyPendulum`. Entry 0 of a trace stands for "no module fits".

    `observer` gets each batch's first step and its logs of (quality, trace), in an array of (steps, 2, entries).
    """

    def __init__(self, observer: Callable[[int, Floats], None] | None = None) -> None:
        self.observer = observer
        self._modules = blank_module()[None]
        self._log_traces = np.zeros(2)

    def memory_for(self, learner: L) -> ContextMemory[L]:
        """A new module starts from scratch: a copy would be as sure of its wrong model as the one that just failed."""
        return ContextMemory(learner, history=0, seeding=False)

    def advance(self, memory: Memory, world: gym.Env[Any, Any], tape: Tape, stop: int) -> None:
        if self._log_traces[memory.context + 1] < 0:
            return  # A scheduled change ended the last batch on the very step that another entry won.
        start, logs = tape.size, np.empty((stop - tape.size, 2, len(self._log_traces)))
        memory.active.play(_play_judged, world, tape, stop, self._modules, memory.context, self._log_traces, logs)
        if self.observer:
            self.observer(memory.steps, logs[: tape.size - start])

    def hear(self, memory: Memory, steps: Batch) -> None:
        if self._log_traces[memory.context + 1] == 0:
            return
        winner = int(self._log_traces.argmax()) - 1
        if winner < 0:
            winner = len(self._modules)
            self._log_traces = np.zeros(winner + 2)
        announce(memory, winner)
        memory.active.replay(steps[-1:])
        self._modules = np.array([memory.learners[context].module for context in range(len(memory.learners))])


@lean
def log_quality(module: Floats, here: Floats, torque: float, state: Floats, after: Floats) -> float:
    """The log of equation 7, with the deviations of equation 12."""
    more = share_of_more(torque)
    angle_error, velocity_error, stability = surprise(module, here, more, state, after)
    distance = 0.0
    for output in range(2):
        row, deviation = VARIANCE + 2 * output, 0.0
        for k in range(BASES):
            deviation += here[MODEL_BASES, k] * (
                (1 - more) * math.sqrt(module[row, k]) + more * math.sqrt(module[row + 1, k])
            )
        distance += ((velocity_error if output else angle_error) / deviation) ** 2
    return -0.5 * math.pow(distance, stability)


@lean
def update_traces(log_traces: Floats, log_qualities: Floats) -> None:
    """Equation 8, scaled so that the best trace is 1.

    A trace starts from no lower than the critical one, or a dormant module would lose to that on its context's return.
    """
    best, floor = -math.inf, log_traces[0]
    for entry in range(len(log_traces)):
        log_traces[entry] = TRACE_MEMORY * max(log_traces[entry], floor) + log_qualities[entry]
        best = max(best, log_traces[entry])
    for entry in range(len(log_traces)):
        log_traces[entry] -= best


@lean
def _play_judged(
    body: Floats,
    noise: Floats,
    agent: Working,
    columns: Columns,
    start: int,
    stop: int,
    modules: Floats,
    active: int,
    log_traces: Floats,
    logs: Floats,
) -> int:
    """As the learner's own loop, but a step that another entry wins is not learned, and ends the batch."""
    states, actions, _, flags = columns
    for row in range(start, stop):
        take_step(body, noise, agent, columns, row, start)
        qualities, here = logs[row - start, 0], agent[1][row % 2]
        qualities[0] = math.log(CRITICAL_QUALITY)
        for index in range(len(modules)):
            module = agent[0] if index == active else modules[index]
            qualities[index + 1] = log_quality(module, here, actions[row, 0], states[row], states[row + 1])
        update_traces(log_traces, qualities)
        for entry in range(len(log_traces)):
            logs[row - start, 1, entry] = log_traces[entry]
        if log_traces[active + 1] < 0:
            return row + 1
        adjust(agent[0], agent[1], agent[4], columns, row, states[row + 1])
        if flags[row]:
            return row + 1
    return stop
