"""The paper's equations in plain NumPy, with full two-dimensional Gaussians and numerical gradients."""

import numpy as np

DT, MAX_TORQUE = 0.02, 5
CENTRES = np.array([(a, v) for a in np.arange(-4, 5) * 2 * np.pi / 9 for v in np.linspace(-2.5, 2.5, 9) * np.pi])
SPACING = np.array([2 * np.pi / 9, 5 * np.pi / 8])


def difference(a, b):
    return np.stack([np.angle(np.exp(1j * (a - b)[..., 0])), (a - b)[..., 1]], axis=-1)


def bases(state, width):
    activations = np.exp(-0.5 * ((difference(state, CENTRES) / (width * SPACING)) ** 2).sum(axis=1))
    return activations / activations.sum()


def model_bases(state, torque):
    more = (1 + np.tanh(torque / MAX_TORQUE)) / 2
    return np.kron([1 - more, more], bases(state, 1.0))


class Module:
    def __init__(self):
        self.critic, self.trace = np.zeros(81), np.zeros(81)
        self.model, self.variance, self.experience = np.zeros((2, 162)), np.full((2, 162), 25.0), np.ones(162)

    def flat(self):
        return np.concatenate([self.critic, self.trace, *self.model, *self.variance, self.experience])

    def value(self, state):
        return self.critic @ bases(state, 0.7)

    def torque(self, state, noise):
        slope = np.array([self.value(state + step) - self.value(state - step) for step in 1e-6 * np.eye(2)]) / 2e-6
        gain = self.model @ (model_bases(state, 1e-4) - model_bases(state, -1e-4)) / 2e-4
        return MAX_TORQUE * np.tanh(slope @ gain / 0.1 + 0.5 * np.clip(1 - self.value(state), 0, 1) * noise)

    def predict(self, state, torque, after):
        b = model_bases(state, torque)
        return b, difference(after, state) / DT - self.model @ b, 1 - 1 / (1 + 2 * self.experience @ b / 100)

    def quality(self, state, torque, after):
        b, error, stability = self.predict(state, torque, after)
        return np.exp(-0.5 * ((error / (np.sqrt(self.variance) @ b)) ** 2).sum() ** stability)

    def adjust(self, state, torque, reward, after, terminated, truncated):
        b, error, stability = self.predict(state, torque, after)
        self.model += DT * 20 * (1 - stability) * np.outer(error, b)
        self.experience += b
        self.variance += (error[:, None] ** 2 - self.variance) * b / self.experience
        next_value = -1 if terminated else self.value(after)
        delta = reward + (next_value - self.value(state)) / DT - next_value
        self.trace += DT / 0.1 * (bases(state, 0.7) - self.trace)
        self.critic += DT * 5 * delta * self.trace
        if terminated or truncated:
            self.trace[:] = 0
