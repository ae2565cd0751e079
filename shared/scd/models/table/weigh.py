"""Hindsight on recent steps: where a change began, and how well each explanation fits the steps since."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scd.jit import inlined, lean
from scd.models.base import Floats
from scd.models.table.arrays import MEMORY, NEWCOMER, NOBODY, SCRATCH, SEAM, Table, signed
from scd.models.table.contexts import newcomer_chance, predict, reset_scratch, seam_length, teach, trains, unlearn

Integers = NDArray[np.int64]

# Dirichlet priors for a redrawn cell, from peaked to flat and then open: the weight of each outcome that the cell is
# known to have, and that of all others together.
_DIRICHLET = np.array([[0.05, 0.02], [0.5, 0.02], [3.0, 0.05], [20.0, 0.1], [0.3, 1.5]])
# Three more: near the previous context; a context that knows nothing; one that is as novel as the previous was.
_NEAR, _BLANK, _HABITS, PRIORS = range(len(_DIRICHLET), len(_DIRICHLET) + 4)
_LOG_CELL_PRIOR = np.log(np.r_[np.full(_HABITS, 0.3 / _HABITS), 0.7] * PRIORS)
_PLACING_SHARE = 0.05
_SEAM_CHANCE = 0.2
_MOST_ADAPTATION = 5.0


@inlined
def _softplus(value: float) -> float:
    return value if value > 30 else math.log1p(math.exp(value))


@inlined
def _dirichlet(each: float, rest: float, total: float, count: float, outcomes: int, strange: bool) -> float:
    return (rest if strange else count + each) / (total + each * outcomes + rest)


@inlined
def _nearness(row: Any) -> float:
    """How many visits a row's old predictions are worth to a context that is near it."""
    return float(2 + 1.5 * row.kinds)


@lean
def _mark_cells(table: Table, start: int, stop: int, cells: Integers) -> int:
    """List the cells of a run in `cells`, mark each with 1 + its index, and return their number."""
    found = 0
    for time in range(start, stop):
        pair = table.ring[time % MEMORY].pair
        if pair >= 0 and not table.cells[table.pairs[pair].cell].mark:
            cells[found] = table.pairs[pair].cell
            found += 1
            table.cells[table.pairs[pair].cell].mark = found
    return found


@lean
def place(table: Table, earliest: int, cells: Integers, work: Floats) -> int:
    """The start from which another explanation gains most on what the active context predicted.

    Counts are exchangeable, so one pass backward gives the marginal likelihood of every suffix. `cells` has room for
    an entry a step, and `work` is zero, with three rows and a column for each step and slot.
    """
    head = table.head[0]
    found = _mark_cells(table, earliest, head.steps, cells)
    stored = work[2]
    whole_sparse = whole_flat = part = 0.0
    log_odds = math.log(_PLACING_SHARE / (1 - _PLACING_SHARE))
    wandered, wander_gain = 0.0, -math.log(newcomer_chance(table.slots[head.active]))
    best_gain, best_start = -math.inf, head.steps - 1
    for time in range(head.steps - 1, earliest - 1, -1):
        step = table.ring[time % MEMORY]
        if step.pair < 0:
            continue
        cell = table.pairs[step.pair].cell
        row, count, index = table.rows[cell, SCRATCH], table.counts[step.pair, SCRATCH], table.cells[cell].mark - 1
        if step.outcomes > 0:
            unheard = step.strange and count == 0
            sparse = math.log(_dirichlet(0.2, 0.5, row.total, count, step.outcomes, unheard) / step.chance)
            flat = math.log(_dirichlet(2.5, 0.1, row.total, count, step.outcomes, unheard) / step.chance)
            whole_sparse, whole_flat = whole_sparse + sparse, whole_flat + flat
            part -= _softplus(log_odds + max(work[0, index], work[1, index]))
            work[0, index] += sparse
            work[1, index] += flat
            part += _softplus(log_odds + max(work[0, index], work[1, index]))
        row.total += 1
        table.counts[step.pair, SCRATCH] += 1
        wandered = wandered + wander_gain if step.flags & NEWCOMER else max(0.0, wandered - 1)
        gain = max(whole_sparse, whole_flat, part - 1)
        for rival in head.rivals[: head.rival_count]:
            slot, their_row = table.slots[rival], table.rows[cell, rival]
            theirs = predict(slot, their_row, table.counts[step.pair, rival], step.outcomes, step.strange)
            stored[rival] += math.log(theirs / step.chance)
            gain = max(gain, stored[rival])
        if gain + wandered > best_gain:
            best_gain, best_start = gain + wandered, time
    for time in range(earliest, head.steps):
        if table.ring[time % MEMORY].pair >= 0:
            table.counts[table.ring[time % MEMORY].pair, SCRATCH] = 0
    for index in range(found):
        table.cells[cells[index]].mark = table.rows[cells[index], SCRATCH].total = 0
    return int(best_start)


@lean
def _fit(
    table: Table, owner: int, start: int, stop: int, seam: int, fit: Floats, priors: Floats, previous: int
) -> None:
    """Add up, by marked cell, the log-likelihood of a run under a context that learns from it as it goes.

    With a `previous` owner, the scratch context's counts also fill the rows of `priors` that need no context.
    """
    slot, at_first = table.slots[owner], table.head[0].novelty_before
    for bucket in range(len(at_first)):
        at_first[bucket] = slot.novelty[bucket]
    for time in range(start, stop):
        step = table.ring[time % MEMORY]
        if step.pair < 0:
            continue
        cell = table.pairs[step.pair].cell
        row, count, index = table.rows[cell, owner], table.counts[step.pair, owner], table.cells[cell].mark - 1
        chance = predict(slot, row, count, step.outcomes, step.strange)
        if count == 0 and owner != SCRATCH and row.total > 0:
            # A context that has learned to expect no escapes does not get used to them within one run.
            chance *= min(1.0, _MOST_ADAPTATION * at_first[row.bucket] / slot.novelty[row.bucket])
        if time < start + seam and chance < _SEAM_CHANCE / (step.outcomes + 1):
            fit[index] += math.log(_SEAM_CHANCE / (step.outcomes + 1))
            step.flags |= SEAM
            continue
        # A redrawn cell is as likely as not to differ, even if it has only ever had one outcome.
        most = 0.5 if owner == SCRATCH and row.total == 0 and step.outcomes > 0 else 1.0
        fit[index] += math.log(min(chance, most))
        if previous != NOBODY:
            old_row, old_count = table.rows[cell, previous], table.counts[step.pair, previous]
            old, weight = (
                predict(table.slots[previous], old_row, old_count, step.outcomes, step.strange),
                _nearness(old_row),
            )
            priors[_NEAR, index] += math.log(min((count + weight * old) / (row.total + weight), most))
            for prior in range(len(_DIRICHLET)):
                each, rest = _DIRICHLET[prior, 0], _DIRICHLET[prior, 1]
                chance = _dirichlet(each, rest, row.total, count, step.outcomes, step.strange)
                priors[prior, index] += math.log(min(chance, most))
        if trains(step):
            teach(table, owner, step)
    unlearn(table, owner, start, stop)
    for time in range(start, min(stop, start + seam)):
        table.ring[time % MEMORY].flags &= ~SEAM


@lean
def _forgive_inexperience(
    table: Table, start: int, stop: int, owner: int, cells: Integers, visits: Floats, fits: Floats, fresh: Floats
) -> None:
    """Raise the first row of `fits` toward the others, by no more than what learning each cell was bound to cost.

    Contexts often agree, so a young one would else lose to any that has been where it has not.
    """
    for index in range(len(cells)):
        visits[index] = 0
    for time in range(start, stop):
        if table.ring[time % MEMORY].pair >= 0:
            visits[table.cells[table.pairs[table.ring[time % MEMORY].pair].cell].mark - 1] += 1
    for index in range(len(cells)):
        growth = 1 + visits[index] / (table.rows[cells[index], owner].total + 0.3)
        most = fits[0, index] + 0.5 * (table.cells[cells[index]].outcomes - 1) * math.log(growth)
        if growth > 2:
            fits[0, index] = max(fits[0, index], min(most, fresh[index]))
        for other in range(1, len(fits)):
            fits[0, index] = max(fits[0, index], min(most, fits[other, index]))


@lean
def _log_mean_exp(values: Floats) -> float:
    top, total = -math.inf, 0.0
    for value in values:
        top = max(top, value)
    for value in values:
        total += math.exp(value - top)
    return top + math.log(total / len(values))


@lean
def _partial_gain(gains: Floats, tested: int) -> float:
    """log E[product of the redrawn cells' likelihood ratios], given that one tested cell at least was redrawn."""
    top = -math.inf
    total = 0.0
    for share in (min(0.1, 1 / tested), 0.1, 0.3):
        log_odds, any_redrawn = math.log(share / (1 - share)), 0.0
        for gain in gains:
            any_redrawn += _softplus(log_odds + gain)
        none = tested * math.log1p(-share)
        value = none + any_redrawn + math.log(max(-math.expm1(-any_redrawn), 1e-300)) - math.log(-math.expm1(none))
        total = total * math.exp(top - value) + 1 if value > top else total + math.exp(value - top)
        top = max(top, value)
    return top + math.log(total / 3)


@lean
def weigh(
    table: Table, start: int, stop: int, owners: Integers, cells: Integers, work: Floats, totals: Floats
) -> tuple[int, float]:
    """Fill `totals` with each owner's known and partial log-likelihoods. Returns the number of cells, and a new one's.

    `work` is zero, with a column for each cell. It ends with a row for each owner, after PRIORS + 1 others: what each
    cell gains by being redrawn, or -inf where the owner had never been.
    """
    head = table.head[0]
    found, seam = _mark_cells(table, start, stop, cells), seam_length(table)
    _fit(table, signed(SCRATCH), start, stop, seam, work[_BLANK], work, owners[0])
    table.slots[SCRATCH] = table.slots[owners[0]]
    _fit(table, signed(SCRATCH), start, stop, seam, work[_HABITS], work, signed(NOBODY))
    reset_scratch(table)
    redrawn, fresh = work[PRIORS], totals[2]
    for index in range(found):
        for prior in range(PRIORS):
            totals[3, prior] = work[prior, index] / head.temper
            fresh[prior] += totals[3, prior]
            totals[3, prior] += _LOG_CELL_PRIOR[prior]
        redrawn[index] = _log_mean_exp(totals[3, :PRIORS])

    for number in range(len(owners)):
        _fit(table, owners[number], start, stop, seam if number else 0, work[PRIORS + 1 + number], work, signed(NOBODY))
    best_prior = 0
    for prior in range(PRIORS):
        if fresh[prior] > fresh[best_prior]:
            best_prior = prior
    visits = work[(best_prior + 1) % PRIORS]
    _forgive_inexperience(table, start, stop, owners[0], cells[:found], visits, work[PRIORS + 1 :], work[best_prior])

    for number in range(len(owners)):
        gains, known, tested = work[PRIORS + 1 + number], 0.0, 0
        for index in range(found):
            fit, visited = gains[index] / head.temper, table.rows[cells[index], owners[number]].total > 0
            known, tested = known + fit, tested + visited
            if head.cell_view > 0 and not visited:
                known += visits[index] * math.log(newcomer_chance(table.slots[owners[number]])) / head.temper
            gains[index] = redrawn[index] - fit if visited else -math.inf
        known -= (stop - start) * math.log(head.toll) / head.temper
        totals[0, number] = known
        totals[1, number] = known + _partial_gain(gains[:found], tested) if tested else -math.inf
    for index in range(found):
        table.cells[cells[index]].mark = 0
    return found, _log_mean_exp(fresh[:PRIORS])
