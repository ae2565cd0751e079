"""The model of a continuous world's response. Its parts are its outputs, in boxes of states."""

import numpy as np

from scd.arrays import Floats, Singles
from scd.evidence.log import DATA, FLAGS, STEP
from scd.evidence.record import Signals
from scd.evidence.samples import Keeping
from scd.jit import direct
from scd.limits import MAX_CONTEXTS
from scd.models.base import Difference, Evidence, Replay
from scd.models.dynamics import prediction, regions
from scd.models.dynamics.fit import Fit, Steps, T, fit_to
from scd.models.dynamics.prediction import BETS, BY_ACTION, Errors
from scd.models.fitted import FittedModel
from scd.settings import Settings
from scd.steps import TERMINATED
from scd.steps.encoding import Encoder
from scd.verdicts import Region

_SAMPLE_BYTES, _STORED_BYTES = 8 << 20, 400 << 20
_MOST_ACTION_SCORES = 256
_CHANGED = 2.0  # nats
_STALE_AFTER = 2048  # steps


class DynamicsModel(FittedModel[Fit]):
    memory = 4096
    fewest, fewest_with_kin = 48, 16
    inherits = True

    def __init__(self, encoder: Encoder, settings: Settings) -> None:
        super().__init__(encoder, settings)
        layout = encoder.layout
        self._states, self._actions = layout.state_width, max(1, layout.action_width)
        self._names = [f"state[{index}]" for index in range(self._states)] + ["reward"] * ("rewards" in layout.columns)
        outputs = len(self._names)
        self._groups = min(self._actions, max(1, _MOST_ACTION_SCORES // outputs))
        self.signals = Signals(bets=(0.1 / outputs,) * BETS * outputs, scores=outputs * (BY_ACTION + self._groups) + 1)
        steps = min(8192, _SAMPLE_BYTES // (8 * encoder.width))
        self.keeping = Keeping(latest=steps // 4, earlier=steps * 3 // 4)
        self.most_contexts = min(MAX_CONTEXTS, _STORED_BYTES // (16 * steps * encoder.width))
        self._spreads: Floats | None = None
        """Of the outputs, when first fitted: the unit of every context's likelihoods."""

    def fit(self, rows: Floats, earlier: Fit | None, kin: Fit | None) -> Fit:
        inputs, outputs = np.split(rows[:, DATA:], [self._states + self._actions], axis=1)
        outputs = outputs.copy()
        outputs[:, : self._states] -= inputs[:, : self._states]
        steps = Steps(inputs, outputs, rows[:, FLAGS].astype(int) & TERMINATED, self._states)
        fit = fit_to(steps, earlier or kin, has_choices=self._actions == 1)
        self._spreads = fit.outputs.spreads if self._spreads is None else self._spreads
        optimism, misfit = self._track_record(rows, earlier, kin)
        bluntness = (1 - fit.sharpness).sum(where=fit.sharpness > 0) / max(1, np.count_nonzero(fit.sharpness))
        tempering = 1 / (1 + np.float32(T[14]) * bluntness + np.float32(T[15]) * (misfit - 0.08).clip(0))
        caps = (T[18] * fit.rarity / np.maximum(fit.cluster ** T[22], 1 + T[19] * misfit)).clip(0.08, 4)
        return fit._replace(caps=caps.astype(np.float32), powers=np.array(T[20:22]), tempering=tempering.astype(np.float32), optimism=optimism.astype(np.float32), misfit=misfit.astype(np.float32), until=int(rows[-1, STEP]) + 1, exemplars=inputs[:: len(rows) // 512 + 1, : self._states].copy())

    def _track_record(self, rows: Floats, earlier: Fit | None, kin: Fit | None) -> tuple[Singles, Singles]:
        """From how the earlier fit fared on the steps that came after it."""
        if earlier is None:
            ones = np.ones(len(self._names), np.float32)
            return (kin.optimism, kin.misfit) if kin else (1.5 * ones, 0.5 * ones)
        start = max(int(rows[:, STEP].searchsorted(earlier.until)), len(rows) - 256)
        _, raw, trust = self.assess(earlier, rows, start, len(rows), 0).details
        if np.count_nonzero(trusted := trust > 0.1) < 8:
            return earlier.optimism, earlier.misfit
        errors = raw[trusted] * np.sqrt(trust[trusted, None])
        size = np.sort(np.abs(errors), axis=0)[int(0.8 * len(errors))] / 1.28 + 1e-6
        errors = (errors / size).clip(-3, 3)
        states = earlier.inputs.applied(rows[start:, DATA : DATA + self._states + self._actions][trusted], 8)[:, : self._states]
        distances = (states * states).sum(axis=1) - 2 * states @ states.T
        np.fill_diagonal(distances, np.inf)
        alike = (errors * errors[distances.argmin(axis=1)]).mean(axis=0) / ((errors * errors).mean(axis=0) + 1e-6)
        share = np.float32(len(errors) / (len(errors) + 200))
        optimism = earlier.optimism ** (1 - share) * size.clip(1, 10) ** share
        return optimism, (earlier.misfit + share * (alike - earlier.misfit)).clip(0, 1)

    def slack(self, fit: Fit) -> Floats:
        by_output = T[10] + T[11] * fit.misfit + T[16] * fit.misfit**3
        return np.append(np.repeat(by_output, BY_ACTION + self._groups), T[10])

    def experience(self, fit: Fit) -> float:
        return fit.steps / T[5]

    def refit_after(self, fit: Fit, steps: int) -> int:
        return min(max(24, int(steps / (T[9] if fit.minibatches < 1500 else T[9] / 2))), 2048)

    def assess(self, fit: Fit, rows: Floats, start: int, stop: int, first: int) -> Replay:
        steps = stop - start
        signals, fits = np.zeros((steps, self.signals.width), np.float32), np.empty(steps)
        errors = Errors(*np.empty((2, steps, len(self._names)), np.float32), np.empty(steps, np.float32))
        log_spreads = np.log(fit.outputs.spreads / self._spreads)
        direct(prediction.assess)(fit, rows, start, self._states, self._groups, log_spreads, signals, fits, errors)
        return Replay(signals, fits, details=errors)

    def differ(self, context: int, run: Floats, evidence: Evidence) -> Difference:
        fit, outputs, nats = self.fit_of(context), len(self._names), evidence.by_signal
        if fit is None:
            return Difference(1.0, [], ())
        scores = nats[self.signals.first_score : -1].reshape(outputs, -1)
        nats = np.append(np.hstack([nats[: BETS * outputs].reshape(outputs, -1), scores]).max(axis=1), nats[-1])
        changed = np.flatnonzero(nats >= min(_CHANGED, nats.max()))
        names, (z, _, trust) = [[*self._names, "terminated"][output] for output in changed], evidence.replay.details
        states = run[:, DATA : DATA + self._states]
        boxes, share = regions.changed_boxes(states, z[:, changed[changed < outputs]], trust, fit.exemplars)
        if not boxes and changed[0] < self._states:
            return Difference(1.0, [], ())
        seen = np.vstack([states, fit.exemplars])
        bounds = np.array([seen.min(axis=0), seen.max(axis=0)])
        boxes = [np.clip(box, *bounds) for box in boxes or [bounds]]
        region = [{"low": low.tolist(), "high": high.tolist(), "outputs": names} for low, high in boxes]
        # Boxes that hold about as much are no news.
        return Difference(share, region, (*changed.tolist(), *[-1] * len(boxes), -2 - int(np.log2(1 + 64 * share))))

    def stale(self, region: Region, latest: Floats) -> Region:
        states = latest[-_STALE_AFTER:, DATA : DATA + self._states]
        return [box for box in region if not regions.within([np.array([box["low"], box["high"]])], states).any()]
