"""The peer's model of each context: an ensemble of Gaussian networks, from a state and an action to what follows."""

import copy
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

MEMBERS, HIDDEN = 3, (96, 96, 96)
MINIBATCH, RATE, DECAY = 128, 0.01, 0.1
AVERAGING = 0.03  # the newest weights' share in those that predict
REFIT_EVERY = 250  # steps
MINIBATCHES, MINIBATCHES_IF_YOUNG, YOUNG = 60, 120, 2500
STEPS_PER_MINIBATCH = 8  # at least, in a refit
CALIBRATION_STEPS = 2000
FAMILIAR = 0.9  # the share of a context's steps on which its members count as agreeing
CLIP = 4.0  # deviations. Contacts give errors that no Gaussian expects


class Surprise(NamedTuple):
    errors: np.ndarray
    """In deviations: of each output by itself, and then of each given all the others."""
    distance: np.ndarray
    """Mahalanobis's, squared, for each output."""
    log_likelihood: np.ndarray
    is_familiar: np.ndarray
    """Whether the ensemble's members agree."""


class Ensemble(torch.nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        shapes = list(pairwise((inputs, *HIDDEN, 2 * outputs)))
        self.weights = torch.nn.ParameterList(torch.randn(MEMBERS, *shape) / shape[0] ** 0.5 for shape in shapes)
        self.biases = torch.nn.ParameterList(torch.zeros(MEMBERS, 1, width) for _, width in shapes)
        self.shortcut = torch.nn.Parameter(torch.zeros(MEMBERS, inputs, 2 * outputs))

    def forward(self, inputs):
        """Each member's means and log deviations."""
        values = inputs
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = torch.baddbmm(bias, functional.silu(values) if layer else values, weight)
        means, log_deviations = torch.baddbmm(values, inputs, self.shortcut).chunk(2, dim=-1)
        return means, functional.softplus(log_deviations.clamp(max=3) + 5) - 5


class Transitions:
    """A stream as the networks see it, in units that are taken from its steps before any CUSUM runs."""

    def __init__(self, columns):
        inputs = np.hstack([columns["states"], columns["actions"]])
        outputs = np.column_stack([columns["next_states"] - columns["states"], columns["rewards"]])
        self.inputs, self.outputs = (
            torch.tensor((values - values[:YOUNG].mean(axis=0)) / values[:YOUNG].std(axis=0), dtype=torch.float32)
            for values in (inputs, outputs)
        )


class ContextModel:
    def __init__(self, transitions, like=None):
        self.transitions, outputs = transitions, transitions.outputs.shape[1]
        self.network = copy.deepcopy(like.average) if like else Ensemble(transitions.inputs.shape[1], outputs)
        self.average = copy.deepcopy(self.network)
        self.optimiser = torch.optim.AdamW(
            self.network.parameters(), RATE, betas=(0.9, 0.99), weight_decay=DECAY, fused=True
        )
        self.steps, self.fresh = np.empty(0, int), np.empty((0, outputs + 1))
        """Each step's errors and disagreement, from before it was trained on."""
        self.scales, self.precision = (like.scales, like.precision) if like else (np.ones(outputs), np.eye(outputs))
        self.most_disagreement = like.most_disagreement if like else np.inf

    @property
    def is_young(self):
        return len(self.steps) < YOUNG

    @torch.no_grad()
    def _errors(self, start, stop):
        """Errors over deviations, and deviations, by the Gaussian with the ensemble's moments; and its disagreement."""
        means, log_deviations = self.average(self.transitions.inputs[start:stop].expand(MEMBERS, -1, -1))
        centre, variances = means.mean(dim=0).numpy(), means.numpy().var(axis=0)
        deviations = np.sqrt((2 * log_deviations).exp().mean(dim=0).numpy() + variances)
        return (self.transitions.outputs[start:stop].numpy() - centre) / deviations, deviations, variances.sum(axis=1)

    def surprise(self, start, stop):
        errors, deviations, disagreements = self._errors(start, stop)
        errors = (errors / self.scales).clip(-CLIP, CLIP)
        pulls = errors @ self.precision
        distance = (pulls * errors).sum(axis=1)
        log_volume = np.log(deviations * self.scales).sum(axis=1) - np.linalg.slogdet(self.precision)[1] / 2
        given_others = (pulls / np.sqrt(self.precision.diagonal())).clip(-CLIP, CLIP)
        return Surprise(
            np.hstack([errors, given_others]),
            distance / errors.shape[1],
            -distance / 2 - log_volume,
            disagreements <= self.most_disagreement,
        )

    def add(self, start, stop):
        self.steps = np.append(self.steps, np.arange(start, stop))
        errors, _, disagreements = self._errors(start, stop)
        self.fresh = np.vstack([self.fresh, np.column_stack([errors, disagreements])])

    def forget_from(self, step):
        kept = self.steps < step
        self.steps, self.fresh = self.steps[kept], self.fresh[kept]

    def refit(self):
        count, (inputs, outputs) = len(self.steps), (self.transitions.inputs, self.transitions.outputs)
        shape = MINIBATCHES_IF_YOUNG if self.is_young else MINIBATCHES, MEMBERS, MINIBATCH
        # Later steps are drawn more often, since that is where a drifting policy has got to.
        picks = torch.from_numpy(self.steps)[(torch.rand(shape) ** 0.7 * count).long().clamp(max=count - 1)]
        weights, averages = list(self.network.parameters()), list(self.average.parameters())
        for some in picks[: count // STEPS_PER_MINIBATCH]:  # few steps would soon be learnt by heart
            means, log_deviations = self.network(inputs[some])
            losses = ((outputs[some] - means) * (-log_deviations).exp()) ** 2 / 2 + log_deviations
            self.optimiser.zero_grad()
            # Weighed as by Seitzer and others (2022), or what is predicted worst would never be learnt.
            (losses * log_deviations.detach().exp()).mean().backward()
            self.optimiser.step()
            with torch.no_grad():
                for average, weight in zip(averages, weights, strict=True):
                    average.lerp_(weight, AVERAGING)
        latest = self.fresh[-min(CALIBRATION_STEPS, count // 3 + 1) :]
        self._calibrate(latest[:, :-1], latest[:, -1])

    def _calibrate(self, errors, disagreements):
        self.most_disagreement = np.quantile(disagreements, FAMILIAR)
        self.scales = np.quantile(np.abs(errors), 0.8, axis=0) / 1.2816  # which is a standard normal's
        errors, prior_steps = (errors / self.scales).clip(-CLIP, CLIP), errors.shape[1]
        covariance = (errors.T @ errors + prior_steps * np.eye(errors.shape[1])) / (len(errors) + prior_steps)
        self.precision = np.linalg.inv(covariance)
