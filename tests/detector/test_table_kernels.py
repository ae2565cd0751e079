"""The table's kernels against slow, obvious versions."""

import math
from collections import Counter

import numpy as np
import pytest

from benchmarks.discrete_scenarios import world
from scd import Settings
from scd.layout import Layout
from scd.models.table import TransitionModel, views
from scd.models.table.arrays import filled_parts
from scd.steps import Batch


def watched(columns):
    batch = Batch.parse(columns)
    model = TransitionModel(Layout.of(batch), Settings(false_alarm_every=10**12))
    assert model.watch(model.encode(batch), 0, len(batch), np.empty(len(batch))) == len(batch)
    return model


@pytest.fixture
def stream():
    return world(np.random.default_rng(0), "A", 600, states=4, actions=2, shares=(0.6, 0.3, 0.1))


def naive_share(counts, outcome):
    """Of a seen outcome, given no escape."""
    total, kinds = counts.total(), len(counts)
    spread = kinds * sum(count**2 for count in counts.values()) - total**2
    shrink = min(1, (kinds - 1) * (total - kinds) / spread) if spread else 1
    return (1 - shrink) * counts[outcome] / total + shrink / kinds


def test_a_row_predicts_its_counts_shrunk_toward_equal_shares(stream):
    model = watched(stream.columns)
    table, seen = model.table, {}
    for cell, outcome, step in zip(stream.cells, stream.outcomes, table.ring, strict=False):
        counts = seen.setdefault(cell, Counter())
        if counts[outcome]:
            assert 0 < step["chance"] / naive_share(counts, outcome) <= 1 + 1e-6
        counts[outcome] += 1
    for cell, outcome, step in zip(stream.cells, stream.outcomes, table.ring, strict=False):
        row, count = table.rows[table.pairs[step["pair"]]["cell"], 1], table.counts[step["pair"], 1]
        assert count == seen[cell][outcome]
        assert count * row["scale"] + row["floor"] == pytest.approx(naive_share(seen[cell], outcome))


def test_taking_steps_back_leaves_the_counts_of_those_before(stream):
    model, early = watched(stream.columns), watched({name: column[:400] for name, column in stream.columns.items()})
    model.unlearn(0, 400, len(stream))
    pairs = early.head["pairs"]
    assert (model.table.counts[:pairs] == early.table.counts[:pairs]).all()
    for name in ("novel", "exposure"):
        assert model.table.slots[name][1] == pytest.approx(early.table.slots[name][1])


def test_weighing_is_the_chain_rule_over_the_watch_and_changes_no_count(stream):
    model = watched(stream.columns)
    model.unlearn(0, 500, len(stream))
    model.create(1, 0, 0, None)
    model.learn(1, 0, 500)
    before = filled_parts(model.table)["counts"].copy()
    weighing = model.weigh(500, len(stream), [0, 1])
    assert weighing.known[1] == pytest.approx(np.log(model.table.ring["chance"][500 : len(stream)]).sum(), abs=0.1)
    assert weighing.known[1] > weighing.new
    assert (filled_parts(model.table)["counts"] == before).all()


def test_the_flat_challenger_follows_the_shiryaev_roberts_recursion(stream):
    batch = Batch.parse(stream.columns)
    model = TransitionModel(Layout.of(batch), Settings(false_alarm_every=10**12))
    rows, scores, seen, evidence = model.encode(batch), np.empty(len(batch)), {}, 0.0
    for index, (cell, outcome) in enumerate(zip(stream.cells, stream.outcomes, strict=True)):
        counts, toll = seen.setdefault(cell, Counter()), model.head["toll"]
        model.watch(rows, index, index + 1, scores)
        if counts and index >= 48:
            ratio = 1 / len(counts) / naive_share(counts, outcome) if counts[outcome] else 1
            evidence = min(evidence + 1, max(evidence, 256)) * ratio * toll
            assert model.head["lanes"][3] == pytest.approx(evidence, rel=1e-4)
        counts[outcome] += 1


@pytest.mark.parametrize("order", range(4))
def test_a_view_is_scored_by_its_best_dirichlet_marginal(stream, order):
    model = watched(stream.columns)
    symbols = model.table.ring["symbol"][: len(stream)].tolist()
    fits, pairs = np.zeros((2, 5))
    views._fit_views(model.table, 0, 2, np.empty((4096, 2), np.int64), fits, pairs)

    steps = Counter((tuple(symbols[max(0, index - order) : index]), symbol) for index, symbol in enumerate(symbols))
    visits = Counter(cell for cell, _ in steps.elements())
    marginals = [
        sum(math.lgamma(count + each) - math.lgamma(each) for count in steps.values())
        - sum(math.lgamma(count + 2 * each) - math.lgamma(2 * each) for count in visits.values())
        for each in (0.1, 1.5, 3)
    ]
    assert (fits[order], pairs[order]) == (pytest.approx(max(marginals)), len(steps))
