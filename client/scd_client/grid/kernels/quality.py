"""RL-CD's partial models and their quality. A reconstruction: see docs/grid.md.

With N visits of (s, a), counted up to M, a step that shows s' and r has the quality

    e = N/M (omega eR + (1 - omega) eT),   eT = 1 - sum_k ([k = s'] - T(s, a, k))^2,   eR = 1 - 2 ((r - R) / range)^2

under each model, whose trace follows it by E += rho (e - E). The model with the best trace is active, and moves its T
and R by 1 / (N + 1) toward the step.
"""

from scd.jit import inlined, lean
from scd_client.grid.kernels import Floats, Ints, Records, record

OUTCOMES = 5
PAIR = record(visits="i8", reward="f8", outcomes=f"({OUTCOMES},)i4", chances=f"({OUTCOMES},)f8")
JUDGE = record(
    memory="i8", rho="f8", omega="f8", least_quality="f8", lowest="f8", highest="f8", active="i8", models="i8"
)


@inlined
def _quality(pairs: Records, judge: Records, model: int, state: int, action: int, reward: float, outcome: int) -> float:
    pair, settings = pairs[model, state, action], judge[0]
    error = 1.0
    for slot in range(OUTCOMES):
        error += pair.chances[slot] * (pair.chances[slot] - 2 * (pair.outcomes[slot] == outcome))
    spread = settings.highest - settings.lowest
    of_reward = 1 - 2 * ((reward - pair.reward) / spread) ** 2 if spread > 0 else 1.0
    return float(pair.visits / settings.memory * (settings.omega * of_reward + (1 - settings.omega) * (1 - error)))


@inlined
def _teach(pairs: Records, judge: Records, state: int, action: int, reward: float, outcome: int) -> None:
    """A pair keeps its likeliest outcomes: a further one takes the place of the least likely."""
    pair = pairs[judge[0].active, state, action]
    rate, chosen = 1 / (pair.visits + 1), 0
    for slot in range(OUTCOMES):
        if pair.outcomes[slot] == outcome:
            chosen = slot
            break
        if pair.chances[slot] < pair.chances[chosen]:
            chosen = slot
    for slot in range(OUTCOMES):
        pair.chances[slot] += rate * ((slot == chosen) - pair.chances[slot])
    pair.outcomes[chosen] = outcome
    pair.reward += rate * (reward - pair.reward)
    pair.visits = min(pair.visits + 1, judge[0].memory)


@lean
def watch(
    pairs: Records,  # (room for models, states, actions) of PAIR
    traces: Floats,
    judge: Records,  # (1,) of JUDGE
    states: Ints,
    actions: Ints,
    rewards: Floats,
    next_states: Ints,
    start: int,
) -> int:
    """Take steps from `start` until the active model changes, and return the first row not taken.

    A model is added when the best trace falls below the least quality, while there is room for one.
    """
    settings = judge[0]
    for row in range(start, len(states)):
        state, action, reward, outcome = states[row], actions[row], rewards[row], next_states[row]
        settings.lowest, settings.highest = min(settings.lowest, reward), max(settings.highest, reward)
        for model in range(settings.models):
            quality = _quality(pairs, judge, model, state, action, reward, outcome)
            traces[model] += settings.rho * (quality - traces[model])
        previous = settings.active
        for model in range(settings.models):
            if traces[model] > traces[settings.active]:
                settings.active = model
        if traces[settings.active] < settings.least_quality and settings.models < len(traces):
            settings.active = settings.models
            settings.models += 1
        _teach(pairs, judge, state, action, reward, outcome)
        if settings.active != previous:
            return row + 1
    return len(states)
