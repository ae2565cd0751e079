"""The model of a continuous world's response. Its parts are its outputs, in boxes of states."""

from collections.abc import Mapping, Sequence

import numpy as np

from scd.arrays import Floats, Singles
from scd.evidence.log import DATA, FLAGS, STEP
from scd.evidence.record import Signals
from scd.evidence.samples import Keeping
from scd.jit import direct
from scd.limits import MAX_CONTEXTS
from scd.models.base import Difference, Evidence, Past, Replay
from scd.models.dynamics import regions
from scd.models.dynamics.design import design_for
from scd.models.dynamics.fit import Fit, fit_to
from scd.models.dynamics.lesson import Steps
from scd.models.dynamics.prediction import Predictions, predict, predictions_for
from scd.models.dynamics.rivals import IDLE, Rivalry, write_gains
from scd.models.dynamics.scans import scanned
from scd.models.dynamics.signals import BETS, BY_INPUT, ENDINGS, LEAST_TRUST, SHIFT, WIDER, Factors, write_signals
from scd.models.dynamics.threads import on_one_thread
from scd.models.dynamics.track import TrackRecord
from scd.models.fitted import FittedModel
from scd.settings import Settings
from scd.steps import TERMINATED
from scd.steps.encoding import Encoder
from scd.verdicts import Region

_SAMPLE_BYTES, _STORED_BYTES = 8 << 20, 400 << 20
_MOST_ACTION_SCORES = 256
_RIVALS = 2
_TESTED_STEPS = range(8, 512)
_LEAST_SLACK, _MISFIT_SLACK, _BIAS_SLACK, _SENSOR_SLACK = 0.04, 0.45, 1.5, 1.2  # more hides slighter changes
_FEEDBACK_SLACK, _TOLERANCE_SLACK = 0.33, 0.7
_ALL_MISFIT_SLACK, _MOST_SENSOR_SLACK = 0.7, 0.4
_RANDOM_SAVING = 0.8  # of the slack, for a score with actions that nothing foretells
_CHANCE = 3.0  # standard errors of a fit
_FADING = 0.6, 0.9  # a polynomial soon outgrows the outliers of its youth
_LEAST_FIT, _GOOD_FIT = -8.0, 0.5  # nats for one output, where 0 is about what its spread alone gives
_CHANGED = 2.0  # nats
_ONE_PLACE = 64  # steps
_STALE_AFTER = 2048  # steps


class DynamicsModel(FittedModel[Fit]):
    memory = 2048
    fewest, fewest_with_kin = 48, 16
    inherits = True

    def __init__(self, encoder: Encoder, settings: Settings) -> None:
        super().__init__(encoder, settings)
        layout = encoder.layout
        self._states, self._actions = layout.state_width, max(1, layout.action_width)
        self._design = design_for(self._states + self._actions)
        self._names = [f"state[{index}]" for index in range(self._states)] + ["reward"] * ("rewards" in layout.columns)
        outputs = len(self._names)
        groups = min(self._actions, max(1, _MOST_ACTION_SCORES // outputs))
        self._factors = Factors(self._states * self._design.is_dense, groups)
        bets = (0.1 / outputs,) * BETS * outputs + (0.1, 0.05)
        rivals = tuple(range(len(bets), len(bets) + _RIVALS * self._design.is_dense))
        scores = outputs * (BY_INPUT + sum(self._factors))
        scans = outputs * self._design.is_dense
        self.signals = Signals(bets=bets + (0.2,) * len(rivals), scans=scans, scores=scores, rivals=rivals)
        steps = min(8192, _SAMPLE_BYTES // (8 * encoder.width))
        self.keeping = Keeping(latest=steps // 4, earlier=steps * 3 // 4, youth=0.8)
        self.most_contexts = min(MAX_CONTEXTS, _STORED_BYTES // (16 * steps * encoder.width))
        self._rivals: dict[tuple[int, int], int] = {}
        """For each context and bet, the context that it is on."""
        self._rivalries: list[Rivalry] = []
        self._rough: Fit | None = None
        """The latest fit, once one has needed a network. All others then get one too."""
        self._habit = 1.0
        """That of the policy at the latest fit, which an older context may never have met."""
        self._log_units: Floats = np.zeros(0)
        """Of the outputs' spreads when first fitted: the unit of every context's likelihoods."""

    @on_one_thread()
    def fit(self, rows: Floats, earlier: Fit | None, kin: Fit | None) -> Fit:
        inputs, outputs = np.split(rows[:, DATA:], [self._states + self._actions], axis=1)
        outputs = outputs.copy()
        outputs[:, : self._states] -= inputs[:, : self._states]
        steps = Steps(inputs, outputs, rows[:, FLAGS].astype(int) & TERMINATED, self._states, int(rows[-1, STEP]) + 1)
        if self._rough and (not (before := earlier or kin) or before.predictor.is_polynomial):
            earlier, kin = None, self._rough
        track = self._tried(earlier, rows) if earlier else kin.track if kin else TrackRecord.untried(len(self._names))
        lender = earlier.lender if earlier else kin and (kin.lender or kin)
        fit = fit_to(steps, earlier or kin, lender, track, self._design)
        self._rough = None if fit.predictor.is_polynomial else fit
        self._habit = fit.track.habit
        self._log_units = self._log_units if self._log_units.size else np.log(fit.predictor.outputs.spreads)
        return fit

    def _tried(self, fit: Fit, rows: Floats) -> TrackRecord:
        start = max(int(rows[:, STEP].searchsorted(fit.until)), len(rows) - _TESTED_STEPS.stop)
        found = self._predictions(fit, rows, start, len(rows))
        if np.count_nonzero(trusted := found.trust > LEAST_TRUST) < _TESTED_STEPS.start:
            return fit.track
        errors = (found.errors * np.sqrt(found.trust[:, None] * found.clarity))[trusted]
        fading = np.clip(fit.steps / len(rows), *_FADING) if fit.predictor.is_polynomial else 1.0
        return fit.track.after(errors, found.states[trusted], found.actions[trusted], fading)

    def _feedback(self, fit: Fit) -> Singles:
        """A policy that acts on a sensor's noise makes it foretell the errors, and each policy does so in its way."""
        return fit.track.rebound * np.float32(max(fit.track.habit, self._habit))

    def _slack_by_output(self, fit: Fit) -> Floats:
        track, (inputs, outputs, _, head, *_), states = fit.track, fit.predictor, slice(self._states)
        slack = (
            _LEAST_SLACK
            + _MISFIT_SLACK * track.misfit
            + _ALL_MISFIT_SLACK * track.misfit**3
            + _FEEDBACK_SLACK * self._feedback(fit)
        )
        slack += _BIAS_SLACK * np.sqrt((track.bias + track.bias.mean()).clip(0) / 2)
        slack += _TOLERANCE_SLACK * head.tolerances / head.scales
        # A sensor's noise pulls predictions toward where the states usually are, and a policy can move that.
        noise = (track.rebound * head.scales * outputs.spreads)[states] / inputs.units.spreads[states]
        slack[states] += np.minimum(_SENSOR_SLACK * noise, _MOST_SENSOR_SLACK)
        return np.asarray(slack, float)

    def slack(self, fit: Fit) -> Floats:
        by_score = [1] * (BY_INPUT + self._factors.states) + [
            1 - _RANDOM_SAVING * (1 - fit.track.habit)
        ] * self._factors.groups
        slack = np.outer(self._slack_by_output(fit), by_score)
        slack[:, -self._factors.groups :] += _FEEDBACK_SLACK * self._feedback(fit)[:, None]
        return slack.ravel()

    def observations(self, run: Floats) -> int:
        """A trajectory takes many steps to get from one place to another, where contexts may differ."""
        return 1 + len(run) // _ONE_PLACE

    def experience(self, fit: Fit) -> float:
        return fit.steps / (1.5 if fit.predictor.is_polynomial else 4)

    def refit_after(self, fit: Fit, steps: int) -> int:
        if fit.predictor.is_polynomial:
            return min(max(16, steps // 2), 4096)
        return min(max(32, steps // (5 if fit.minibatches < 1000 else 3)), 2048)

    def _predictions(self, fit: Fit, rows: Floats, start: int, stop: int) -> Predictions:
        found = predictions_for(stop - start, len(self._names), self._states, self._actions)
        direct(predict)(fit.predictor, rows, start, found)
        return found

    def _heard(self, fit: Fit, rows: Floats, start: int, stop: int) -> tuple[Singles, Floats, Predictions]:
        found, fits = self._predictions(fit, rows, start, stop), np.empty((stop - start, len(self._names) + 1))
        signals = np.zeros((stop - start, self.signals.width), np.float32)
        direct(write_signals)(found, fit.predictor.head, fit.hearing, rows[start:stop], self._factors, signals, fits)
        return signals, fits, found

    def assess(self, fit: Fit, rows: Floats, start: int, stop: int, first: int) -> Replay:
        signals, fits, found = self._heard(fit, rows, start, stop)
        fits[:, :-1] += self._log_units - np.log(fit.predictor.outputs.spreads)
        fits.clip(_LEAST_FIT, -_LEAST_FIT, out=fits)
        # To predict an unfamiliar step well is still worth something.
        fits[(found.trust[:, None] <= LEAST_TRUST) & (fits <= _GOOD_FIT)] = np.nan
        return Replay(signals, fits, details=found)

    def replay(self, context: int, rows: Floats, start: int, stop: int) -> Replay:
        replay, outputs, signals = super().replay(context, rows, start, stop), len(self._names), self.signals
        if (fit := self.fit_of(context)) is None:
            return replay._replace(fits=np.full((stop - start, outputs + 1), np.nan))
        if signals.scans:
            wider = replay.signals[:, WIDER : BETS * outputs : BETS]
            shifts = replay.signals[:, signals.first_score + SHIFT :: signals.scores // outputs]
            slack = self._slack_by_output(fit) + _FEEDBACK_SLACK * self._feedback(fit) + _CHANCE / np.sqrt(fit.steps)
            replay.signals[-1, signals.first_scan :][:outputs] = scanned(wider, shifts, replay.details, slack)
        return replay

    def activate(self, context: int, others: Sequence[int], past: Past) -> None:
        super().activate(context, others, past)
        for bet, rival in zip(self.signals.rivals, others, strict=False):
            if self._rivals.get((context, bet)) != rival:
                past.record.forget(bet)
            self._rivals[context, bet] = rival

    def drop(self, context: int, heir: int | None) -> None:
        super().drop(context, heir)
        self._rivals = {key: rival for key, rival in self._rivals.items() if context not in (key[0], rival)}
        self._rivalries = [rivalry for rivalry in self._rivalries if rivalry.context != context]

    def study(self, context: int, pasts: Mapping[int, Past], until: int) -> int:
        wanted, self._rivalries = super().study(context, pasts, until), []
        fit = self.fit_of(self.active) if self.active in pasts else None
        for (owner, bet), rival in self._rivals.items():
            if owner == self.active and fit and (other := self.fit_of(rival)):
                self._rivalries.append(Rivalry.of(bet, rival, fit, other, self._feedback(fit)))
        return wanted

    def predict(self, rows: Floats, start: int, stop: int) -> Singles:
        if (fit := self.fit_of(self.active)) is None:
            return super().predict(rows, start, stop)
        signals, _, own = self._heard(fit, rows, start, stop)
        signals[:, self.signals.first_scan - len(self.signals.rivals) : self.signals.first_scan] = IDLE
        for rivalry in self._rivalries:
            if other := self.fit_of(rivalry.context):
                direct(write_gains)(rivalry, own, self._predictions(other, rows, start, stop), fit.hearing, signals)
        return signals

    def differ(self, context: int, run: Floats, evidence: Evidence) -> Difference:
        fit, outputs, nats = self.fit_of(context), len(self._names), evidence.by_signal
        if fit is None:
            return Difference(1.0, [], ())
        scores = nats[self.signals.first_score :].reshape(outputs, -1)
        bets, ending = nats[: BETS * outputs].reshape(outputs, -1), nats[BETS * outputs + ENDINGS]
        scans = nats[self.signals.first_scan :][: self.signals.scans].reshape(outputs, -1)
        nats = np.append(np.hstack([bets, scans, scores]).max(axis=1), ending)
        changed = np.flatnonzero(nats >= min(_CHANGED, nats.max()))
        names, found = [[*self._names, "terminated"][output] for output in changed], evidence.replay.details
        z = (found.errors / (fit.hearing.optimism * fit.hearing.widening))[:, changed[changed < outputs]]
        states = run[:, DATA : DATA + self._states]
        boxes, share = regions.changed_boxes(states, z, found.trust, fit.exemplars)
        if not boxes and changed[0] < self._states:
            return Difference(1.0, [], ())
        sides = [-1 - int(np.isfinite(box).sum()) for box in boxes]
        seen = np.vstack([states, fit.exemplars])
        bounds = np.array([seen.min(axis=0), seen.max(axis=0)])
        boxes = [np.clip(box, *bounds) for box in boxes or [bounds]]
        region = [{"low": low.tolist(), "high": high.tolist(), "outputs": names} for low, high in boxes]
        # Boxes with as many sides that hold about as much are no news.
        return Difference(share, region, (*changed.tolist(), *sides, -1 - int(np.log2(1 + 64 * share))))

    def stale(self, region: Region, latest: Floats) -> Region:
        states = latest[-_STALE_AFTER:, DATA : DATA + self._states]
        return [box for box in region if not regions.within([np.array([box["low"], box["high"]])], states).any()]
