"""A linear or logistic regression, which says how much one more input would lower its loss."""

import numpy as np

_RIDGE = 1.0
_FIRST_STEPS, _LATER_STEPS = 6, 2
_LARGEST_LOGIT = 20
_ROWS_AT_ONCE = 2048  # few enough to stay in the cache


class Regression:
    """`inputs` is [inputs, N]. `share` is that of the labels which are 1, for a logistic one."""

    def __init__(
        self, inputs: np.ndarray, labels: np.ndarray, weights: np.ndarray, share: float | None
    ) -> None:
        self._labels, self._weights, self._is_logistic = labels, weights, share is not None
        self._inputs = np.vstack([np.ones_like(weights), inputs])
        self._coefficients = np.zeros(len(self._inputs))
        self._coefficients[0] = np.log(share / (1 - share)) if share else 0
        self._fit(_FIRST_STEPS)

    def add(self, column: np.ndarray) -> None:
        self._inputs = np.vstack([self._inputs, column])
        self._coefficients = np.append(self._coefficients, 0)
        self._fit(_LATER_STEPS)

    def gains(self, candidates: np.ndarray) -> np.ndarray:
        """For each of [candidates, N], the fall in the summed loss, to second order.

        A rate that helps only with a negative weight gains nothing. Out-of-fold rates can do so by
        giving away the fold that they leave out.
        """
        slopes, weighted = candidates @ self._slopes, candidates * self._curvatures
        shared = (self._inputs @ weighted.T).astype(float)
        own = np.einsum("kn,kn->k", weighted, candidates) + _RIDGE
        new = own - (shared * (self._inverse @ shared)).sum(0)
        return np.maximum(slopes, 0) ** 2 / np.maximum(new, 1e-3 * own) / 2

    @property
    def dispersion(self) -> float:
        """Twice a gain, over this, is the statistic of a score test."""
        return float(self._slopes @ self._slopes / max(self._curvatures.sum(), 1e-9))

    def _fit(self, steps: int) -> None:
        """Newton's steps, each shortened until it lowers the loss."""
        self._measure(self._coefficients)
        for _ in range(steps if self._is_logistic else 1):
            before, start = self.loss, self._coefficients
            step = np.linalg.solve(self._hessian(), self._inputs @ self._slopes - _RIDGE * start)
            for share in (1, 1 / 2, 1 / 4, 1 / 16, 0):
                self._measure(start + share * step)
                if self.loss <= before:
                    break
        self._inverse = np.linalg.inv(self._hessian())

    def _hessian(self) -> np.ndarray:
        hessian, roots = _RIDGE * np.eye(len(self._inputs)), np.sqrt(self._curvatures)
        for at in range(0, len(roots), _ROWS_AT_ONCE):
            rows = slice(at, at + _ROWS_AT_ONCE)
            scaled = (self._inputs[:, rows] * roots[rows]).astype(float)
            hessian += scaled @ scaled.T
        return hessian

    def _measure(self, coefficients: np.ndarray) -> None:
        logits = coefficients.astype(np.float32) @ self._inputs
        if self._is_logistic:
            logits = logits.clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)
            means = 1 / (1 + np.exp(-logits))
            variances, losses = means * (1 - means), np.logaddexp(0, logits) - logits * self._labels
        else:
            means, variances, losses = logits, 1, (self._labels - logits) ** 2 / 2
        self._coefficients = coefficients
        self.loss: float = float(losses @ self._weights.astype(float))
        self._slopes = self._weights * (self._labels - means)
        self._curvatures = self._weights * variances
