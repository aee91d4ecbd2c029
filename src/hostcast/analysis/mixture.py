"""Fit class fractions together with the sample's selection, and test the fit.

The selection of a survey is a Gaussian in depth. Its center and width are free, and so is an offset for each class,
which models an error in that class's luminosity function and for follow-up that prefers it.

Two sets of estimating equations are solved together. The fractions maximize the likelihood of all the evidence. The
selection maximizes that of the redshifts, magnitudes and light curves alone: within a class, luminosity depends on the
host, and a selection that was fitted to hosts too would imitate that by changing the classes.
"""

from dataclasses import dataclass

import numpy as np

from hostcast.numerics.arrays import Array
from hostcast.surveys.depth_likelihood import TRIAL_DEPTH
from hostcast.surveys.priors import DEFAULT_DEPTH_PRIOR

#: Keeps the fraction of a rare class above 0, where its error would vanish.
_PSEUDO_COUNT = 0.5
#: Hosts barely separate the classes of one group, so their ratios in the training set count as this many rows.
_GROUP_PSEUDO_COUNT = 8
#: The maximum effective row counts of a bin's fractions and of the selection. More would outweigh the priors on the
#: model's error, and the fit would absorb that error in rare classes.
_MAX_BIN_ROW_COUNT, _MAX_SELECTION_ROW_COUNT = 1000, 500
#: A named depth is right with this probability, to this standard deviation in magnitudes. Otherwise it is off by
#: about ``_WRONG_DEPTH_ERR``. An unnamed survey is a bright one with the same probability, and otherwise of any depth.
_NAMED_DEPTH_PROBABILITY, _NAMED_DEPTH_ERR, _WRONG_DEPTH_ERR, _UNNAMED_DEPTH_ERR = 0.7, 0.25, 1.0, 4.0
_BRIGHT_SURVEY_DEPTH = min(DEFAULT_DEPTH_PRIOR)
#: Without magnitudes, a sample that looks this much shallower than both its named depth and a bright survey's is taken
#: to be cut in redshift, which imitates that. Its depth is then held at the shallower of the two, with this error.
_CUT_DEPTH_OFFSET_MAG, _CUT_DEPTH_ERR = 0.3, 0.1
#: The prior scale of a class's offset, which also widens the selection, in magnitudes: a constant, and a term for each
#: magnitude between the survey's depth and the training sample's, over which the rate model is extrapolated.
_SELECTION_ERR, _SELECTION_ERR_PER_MAG = 0.1, 0.1
#: The constant for a sample that misfits. The fractions then depend little on the distribution of redshifts.
_MISFIT_SELECTION_ERR = 0.7
_LN_WIDTH_ERR = 0.4
#: The slope of ln counts with magnitude in Euclidean space. Broadening a selection moves its center by this times the
#: variance.
_LN_COUNT_SLOPE = 0.6 * np.log(10)
#: A narrower Gaussian would not be smooth on ``TRIAL_DEPTH``.
_MIN_WIDTH_MAG = 0.1
#: The iteration stops when the equations hold to this squared number of standard deviations.
_MAX_ITERATION_COUNT, _RESIDUAL_TOLERANCE = 300, 1e-3
_MIN_DAMPING = 0.1
#: A sample misfits if free weights over class and depth raise the log likelihood by this, plus a term for each row.
_MISFIT_MARGIN, _MISFIT_MARGIN_PER_ROW = 5.0, 0.015


@dataclass(frozen=True, kw_only=True)
class MixtureData:
    """The input of ``fit_mixture``. Every survey and every bin has at least one row.

    Attributes
    ----------
    likelihood, selection_likelihood : ndarray, shape (class_count, row_count, TRIAL_DEPTH.size)
        p(row | class, depth), up to a factor for each row; and the same without the host's evidence of class.
    bin_probabilities : ndarray, shape (class_count, bin_count, TRIAL_DEPTH.size)
        p(bin | class, depth), up to a factor for each bin. It normalizes ``likelihood``.
    window_probabilities : ndarray, shape (class_count, 1, TRIAL_DEPTH.size)
        The probability of the sample's range of redshifts. It normalizes ``selection_likelihood``.
    survey_index, bin_index : ndarray of int, shape (row_count,)
    named_depths : ndarray, shape (survey_count,)
        NaN for a survey that has none.
    is_ia : ndarray of bool, shape (class_count,)
        Divides the classes into two groups.
    training_counts : ndarray, shape (bin_count, class_count)
        The supernovae that the likelihoods were learned from. Their sampling error does not shrink with ``row_count``.
    training_depth : float
    training_width_mag : float
        The width of the Gaussian in depth that turns the selection in the likelihoods into the training sample's.
    has_magnitudes : bool
        Whether most rows have a discovery magnitude or a light curve.
    is_misfit : bool
        Whether to give the selection wide priors.
    """

    likelihood: Array
    selection_likelihood: Array
    bin_probabilities: Array
    window_probabilities: Array
    survey_index: Array
    bin_index: Array
    named_depths: Array
    is_ia: Array
    training_counts: Array
    training_depth: float
    training_width_mag: float
    has_magnitudes: bool
    is_misfit: bool = False

    @property
    def selection_weight(self) -> float:
        """The weight of one row in the fit of the selection."""
        return min(_MAX_SELECTION_ROW_COUNT / len(self.bin_index), 1)


@dataclass(frozen=True, kw_only=True)
class MixtureFit:
    """The result of ``fit_mixture``.

    Attributes
    ----------
    fractions : ndarray, shape (bin_count, class_count)
        The estimated composition of the rows themselves, not of the population that they were drawn from.
    covariance : ndarray, shape (bin_count, class_count, bin_count, class_count)
    depths, depth_errs : ndarray, shape (survey_count,)
    ln_posterior : float
        The weighted sum of ln ``selection_likelihood``, plus the selection's log prior.
    converged : bool
    """

    fractions: Array
    covariance: Array
    depths: Array
    depth_errs: Array
    ln_posterior: float
    converged: bool


@dataclass(frozen=True)
class _Terms:
    """One likelihood at one parameter vector.

    Attributes
    ----------
    membership : ndarray, shape (row_count, class_count)
        p(class | row).
    scores : ndarray, shape (row_count, selection_count)
        The gradient of each row's log likelihood in the selection's parameters.
    membership_gradient : ndarray, shape (row_count, class_count, selection_count)
    ln_likelihood : float
    """

    membership: Array
    scores: Array
    membership_gradient: Array
    ln_likelihood: float


def _scan_depths(data: MixtureData, rows: Array) -> Array:
    """Maximize the log likelihood of ``rows`` over the fractions, at each trial depth."""
    step = max(len(rows) // 500, 1)
    width = data.training_width_mag
    kernel = _build_kernels(TRIAL_DEPTH.nodes + _LN_COUNT_SLOPE * width**2, width)[..., 0].T
    likelihood = joint = (data.likelihood[:, rows[::step]] @ kernel) / (data.window_probabilities @ kernel)
    pseudo_counts = 2 * (data.training_counts.sum(axis=0) + 1) / (data.training_counts.sum() + 1)
    for _ in range(15):
        counts = (joint / joint.sum(axis=0)).sum(axis=1) + pseudo_counts[:, None]
        fractions = counts / counts.sum(axis=0)
        joint = likelihood * fractions[:, None]
    return np.log(joint.sum(axis=0)).sum(axis=0) + pseudo_counts @ np.log(fractions)


def _choose_depth_prior(
    ln_likelihood: Array, named_depth: float, *, has_magnitudes: bool
) -> tuple[float, float, float]:
    """Return the best trial depth, and the mean and standard deviation of the likelier component of the prior.

    A local search from a wrong named depth could end in a mode with no Ia.
    """
    center, wrong_err = (
        (_BRIGHT_SURVEY_DEPTH, _UNNAMED_DEPTH_ERR) if np.isnan(named_depth) else (named_depth, _WRONG_DEPTH_ERR)
    )
    errs, depths = np.array([[_NAMED_DEPTH_ERR], [wrong_err]]), TRIAL_DEPTH.nodes
    weights = np.array([[_NAMED_DEPTH_PROBABILITY], [1 - _NAMED_DEPTH_PROBABILITY]]) / errs
    ln_posterior = ln_likelihood + np.log(weights) - 0.5 * ((depths - center) / errs) ** 2
    component = np.logaddexp.reduce(ln_posterior, axis=1).argmax()
    best_depth = depths[ln_posterior[component].argmax()]
    if not has_magnitudes and best_depth < (floor := min(center, _BRIGHT_SURVEY_DEPTH)) - _CUT_DEPTH_OFFSET_MAG:
        return floor, floor, _CUT_DEPTH_ERR
    return (best_depth, best_depth, _WRONG_DEPTH_ERR) if component else (best_depth, center, _NAMED_DEPTH_ERR)


class _SelectionModel:
    """Maps parameters with standard normal priors to each survey's depth and log width, and each class's offset."""

    def __init__(self, data: MixtureData) -> None:
        self.survey_count, self.class_count = len(data.named_depths), len(data.is_ia)
        self.survey_rows = [np.flatnonzero(data.survey_index == index) for index in range(self.survey_count)]
        first_depths, self.prior_depths, self.depth_errs = np.transpose(
            [
                _choose_depth_prior(_scan_depths(data, rows), named_depth, has_magnitudes=data.has_magnitudes)
                for rows, named_depth in zip(self.survey_rows, data.named_depths, strict=True)
            ]
        )
        self.offset_errs = np.hypot(
            _MISFIT_SELECTION_ERR if data.is_misfit else _SELECTION_ERR,
            _SELECTION_ERR_PER_MAG * (first_depths - data.training_depth),
        )
        self._widths = np.hypot(data.training_width_mag, self.offset_errs - _SELECTION_ERR)
        self._center_shift = _LN_COUNT_SLOPE * data.training_width_mag**2
        self.start = np.zeros(2 * self.survey_count + self.class_count)
        self.start[: self.survey_count] = (first_depths - self.prior_depths) / self.depth_errs

    def compute_centers(self, parameters: Array) -> Array:
        """Compute the depth of each survey and class."""
        depths = self.prior_depths + self.depth_errs * parameters[: self.survey_count]
        return depths[:, None] + self.offset_errs[:, None] * parameters[-self.class_count :]

    def evaluate(
        self, parameters: Array, likelihood: Array, bin_probabilities: Array, bin_index: Array, fractions: Array
    ) -> _Terms:
        """Average ``likelihood`` over each class's selection, and mix the classes with each bin's ``fractions``."""
        joint = fractions[bin_index]
        gradient = np.zeros((*joint.shape, len(parameters)))
        for index, (rows, centers) in enumerate(zip(self.survey_rows, self.compute_centers(parameters), strict=True)):
            width = self._widths[index] * np.exp(_LN_WIDTH_ERR * parameters[self.survey_count + index])
            kernels = _build_kernels(centers + self._center_shift, width)
            by_row = (likelihood[:, rows] @ kernels.astype(likelihood.dtype)).T
            by_bin = (bin_probabilities @ kernels).T[:, bin_index[rows]]
            joint[rows] *= by_row[0] / by_bin[0]
            by_center, by_ln_width = by_row[1:] / by_row[0] - by_bin[1:] / by_bin[0]
            gradient[rows, :, index] = by_center * self.depth_errs[index]
            gradient[rows, :, self.survey_count + index] = by_ln_width * _LN_WIDTH_ERR
            by_offset = by_center * self.offset_errs[index]
            gradient[rows, :, -self.class_count :] = by_offset[..., None] * np.eye(self.class_count)
        membership = joint / joint.sum(axis=1, keepdims=True)
        scores = np.einsum("rc,rcp->rp", membership, gradient)
        ln_likelihood = float(np.log(joint.sum(axis=1)).sum())
        return _Terms(membership, scores, membership[..., None] * (gradient - scores[:, None]), ln_likelihood)


def _build_kernels(centers: Array, width: float) -> Array:
    """Build each class's weights over depths, and their derivatives in the center and ln width: (class, depth, 3)."""
    variance, distance = _MIN_WIDTH_MAG**2 + width**2, TRIAL_DEPTH.nodes - centers[:, None]
    exponent = -(distance**2) / (2 * variance)
    weights = np.exp(np.maximum(exponent - exponent.max(axis=1, keepdims=True), -30))
    return np.dstack([weights, weights * distance / variance, weights * -2 * exponent * width**2 / variance])


class _Equations:
    """The estimating equations at one parameter vector: each bin's logits, then the selection's parameters.

    Attributes
    ----------
    residual : ndarray, shape (parameter_count,)
    jacobian, variance : ndarray, shape (parameter_count, parameter_count)
        The expected derivative of ``-residual``, and the covariance of ``residual``. Both include the priors.
    """

    def __init__(self, data: MixtureData, selection: _SelectionModel, parameters: Array) -> None:
        self._data, self._selection, self._logit_count = data, selection, data.training_counts.size
        self._selection_parameters = parameters[self._logit_count :]
        odds = np.exp(parameters[: self._logit_count].reshape(data.training_counts.shape))
        self._fractions = odds / odds.sum(axis=1, keepdims=True)
        self._bin_weights = np.bincount(data.bin_index) / len(data.bin_index)
        self._row_weights = np.minimum(_MAX_BIN_ROW_COUNT / np.bincount(data.bin_index), 1)
        self._selection_weight = data.selection_weight
        self._overall = self._bin_weights @ self._fractions
        self._full = selection.evaluate(
            self._selection_parameters, data.likelihood, data.bin_probabilities, data.bin_index, self._fractions
        )
        self._partial = selection.evaluate(
            self._selection_parameters,
            data.selection_likelihood,
            data.window_probabilities,
            np.zeros_like(data.bin_index),
            self._overall[None],
        )
        is_selection = np.arange(len(parameters)) >= self._logit_count
        self.residual, self.variance = -parameters * is_selection, np.diag(is_selection.astype(float))
        self.jacobian = self.variance.copy()
        for index in range(len(self._fractions)):
            self._add_bin(index)
        self._set_cross_derivatives()

    def _get_bin(self, index: int) -> tuple[Array, Array, Array]:
        """Get the rows of a bin, the equations that they enter, and each row's weighted term in those."""
        rows, class_count = np.flatnonzero(self._data.bin_index == index), len(self._overall)
        columns = np.r_[index * class_count : (index + 1) * class_count, self._logit_count : len(self.residual)]
        terms = np.hstack([self._full.membership[rows] - self._fractions[index], self._partial.scores[rows]])
        return rows, columns, terms * self._get_weights(index)

    def _get_weights(self, index: int) -> Array:
        """Get the weight of a row of bin ``index`` in each equation that it enters."""
        counts = len(self._overall), len(self._selection_parameters)
        return np.repeat([self._row_weights[index], self._selection_weight], counts)

    def _add_bin(self, index: int) -> None:
        _, columns, terms = self._get_bin(index)
        self.residual[columns] += terms.sum(axis=0)
        self.variance[np.ix_(columns, columns)] += terms.T @ terms
        self.jacobian[np.ix_(columns, columns)] += terms.T @ (terms / self._get_weights(index))
        # A Dirichlet prior within each group and another between the groups, as rows of known class or group.
        fractions, logits = self._fractions[index], columns[: len(self._overall)]
        in_group = self._data.is_ia[:, None] == self._data.is_ia
        ratios = in_group * fractions / (in_group @ fractions)[:, None]
        counts = self._data.training_counts[index] + _PSEUDO_COUNT
        within_counts = _PSEUDO_COUNT + _GROUP_PSEUDO_COUNT * counts / (in_group @ counts)
        pseudo_counts = np.r_[within_counts, _PSEUDO_COUNT / in_group.sum(axis=1)]
        pseudo_terms = np.vstack([np.eye(len(fractions)) - ratios, ratios - fractions])
        self.residual[logits] += pseudo_counts @ pseudo_terms
        # The 1 fixes the sum of the logits, on which nothing depends.
        for matrix in (self.variance, self.jacobian):
            matrix[np.ix_(logits, logits)] += (pseudo_terms.T * pseudo_counts) @ pseudo_terms + 1

    def _set_cross_derivatives(self) -> None:
        """Differentiate each set of equations in the other's parameters, where the information identity fails."""
        jacobian, class_count = self.jacobian, len(self._overall)
        by_overall = self._selection_weight * self._partial.membership_gradient.sum(axis=0).T / self._overall
        for index, (fractions, weight) in enumerate(zip(self._fractions, self._bin_weights, strict=True)):
            logits = slice(index * class_count, (index + 1) * class_count)
            by_selection = self._full.membership_gradient[self._data.bin_index == index].sum(axis=0)
            jacobian[logits, self._logit_count :] = -self._row_weights[index] * by_selection
            by_logit = weight * (np.diag(fractions) - np.outer(fractions, fractions))
            jacobian[self._logit_count :, logits] = -by_overall @ by_logit

    def summarize_fit(self, converged: bool) -> MixtureFit:
        """Propagate the sandwich covariance of the parameters to the composition of the rows."""
        bin_count, class_count = self._fractions.shape
        fractions, covariance = np.zeros_like(self._fractions), np.zeros((bin_count, class_count) * 2)
        response, variance = np.zeros((bin_count, class_count, len(self.residual))), self.variance.copy()
        for index in range(bin_count):
            rows, columns, terms = self._get_bin(index)
            membership = self._full.membership[rows]
            fractions[index] = membership.mean(axis=0)
            count_covariance = np.diag(membership.sum(axis=0)) - membership.T @ membership
            covariance[index, :, index] = count_covariance / len(rows) ** 2
            by_selection = self._full.membership_gradient[rows].sum(axis=0)
            response[index][:, columns] = np.hstack([count_covariance, by_selection]) / len(rows)
            # The mean term of each class is known only as well as the training set measured it.
            for weights, training_count in zip(membership.T, self._data.training_counts[index], strict=True):
                centered = terms - weights @ terms / (weights.sum() + 1e-300)
                scatter = (centered.T * weights) @ centered * weights.sum()
                variance[np.ix_(columns, columns)] += scatter / max(training_count, 1)
        inverse = np.linalg.inv(self.jacobian)
        parameter_covariance = inverse @ variance @ inverse.T
        depths, depth_errs = self._summarize_depths(parameter_covariance[self._logit_count :, self._logit_count :])
        return MixtureFit(
            fractions=fractions,
            covariance=covariance + np.tensordot(response @ parameter_covariance, response, (2, 2)),
            depths=depths,
            depth_errs=depth_errs,
            ln_posterior=self._selection_weight * self._partial.ln_likelihood
            - np.sum(self._selection_parameters**2) / 2,
            converged=converged,
        )

    def _summarize_depths(self, covariance: Array) -> tuple[Array, Array]:
        """Compute each survey's depth, as the mean over its classes, and its error from the selection's covariance."""
        selection = self._selection
        by_depth = np.diag(selection.depth_errs)
        response = np.hstack([by_depth, 0 * by_depth, np.outer(selection.offset_errs, self._overall)])
        depths = selection.compute_centers(self._selection_parameters) @ self._overall
        return depths, np.sqrt(np.diag(response @ covariance @ response.T))


def fit_mixture(data: MixtureData) -> MixtureFit:
    """Solve the estimating equations by damped scoring.

    Parameters
    ----------
    data : MixtureData

    Returns
    -------
    MixtureFit
    """
    selection = _SelectionModel(data)
    parameters = np.r_[np.log(data.training_counts + 0.2).ravel(), selection.start]
    damping, previous_step = 1.0, np.zeros_like(parameters)
    is_selection = np.arange(len(parameters)) >= data.training_counts.size
    for _ in range(_MAX_ITERATION_COUNT):
        equations = _Equations(data, selection, parameters)
        if equations.residual @ np.linalg.solve(equations.variance, equations.residual) < _RESIDUAL_TOLERANCE:
            return equations.summarize_fit(converged=True)
        # Damping turns Newton's step into separate ascents of the two likelihoods, which avoid unstable roots.
        diagonal_blocks = equations.jacobian * (is_selection[:, None] == is_selection)
        has_overshot = equations.residual @ previous_step < 0
        damping = min(4 * damping, 30) if has_overshot else max(0.7 * damping, _MIN_DAMPING)
        previous_step = np.linalg.solve(equations.jacobian + damping * diagonal_blocks, equations.residual)
        parameters = parameters + previous_step / max(2 * np.abs(previous_step).max(), 1)
    return equations.summarize_fit(converged=False)


def measure_misfit(data: MixtureData, fit: MixtureFit) -> float:
    """Compare a fit with one that gives each class of each survey any distribution of depths.

    Parameters
    ----------
    data : MixtureData
    fit : MixtureFit
        Of ``data``.

    Returns
    -------
    float
        The log likelihood ratio plus the cost of the fit's selection under its prior, as a fraction of the largest
        that is acceptable. Above 1 the sample misfits.
    """
    ln_likelihood = 0.0
    for index in range(len(data.named_depths)):
        components = np.hstack(
            list(data.selection_likelihood[:, data.survey_index == index] / data.window_probabilities)
        )
        weights = np.full(components.shape[1], 1 / components.shape[1])
        for _ in range(60):
            weights *= (1 / (components @ weights)) @ components / len(components)
        ln_likelihood += np.log(components @ weights).sum()
    margin = _MISFIT_MARGIN * len(data.named_depths) + _MISFIT_MARGIN_PER_ROW * len(data.bin_index)
    return float((ln_likelihood - fit.ln_posterior / data.selection_weight) / margin)
