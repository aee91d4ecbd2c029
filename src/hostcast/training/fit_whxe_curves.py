"""Fit the light-curve networks of the classifier of Villar et al. (2025)."""

from dataclasses import replace

import numpy as np
import polars as pl

from hostcast.datasets.real_light_curves import LabeledCurves
from hostcast.inputs.labels import encode_classes
from hostcast.models.published.whxe import WhxeModel, build_curve_inputs
from hostcast.training.curve_examples import draw_real_views
from hostcast.training.fit_whxe import fit_weighted
from hostcast.training.samples import read_labeled_transients
from hostcast.transients.taxonomy import CLASSES, SUPERNOVAE

_VIEW_COUNT = 30_000


def fit_whxe_curves(model: WhxeModel, real: LabeledCurves, rng: np.random.Generator) -> WhxeModel:
    """Add networks for rows with light curves, trained as in the paper on real curves at their own redshifts.

    Half of the views have no host, so that one network serves with and without one.

    Parameters
    ----------
    model : WhxeModel
    real : LabeledCurves
        With the host columns of the labeled supernovae. Rows of the ``sample`` "tns" have none, and are left out.
    rng : numpy.random.Generator

    Returns
    -------
    WhxeModel
    """
    real = real.filter_by(pl.col("sample") != "tns")
    label, hosts = encode_classes(real.table), read_labeled_transients(real.table).hosts
    draw_weight = np.bincount(label)[label] ** -0.5
    rows = rng.choice(len(label), _VIEW_COUNT, p=draw_weight / draw_weight.sum())
    curves = draw_real_views(real.take(rows), real.table["redshift"].to_numpy()[rows], 0, rng)
    rows, curves = rows[curves.point_count > 0], curves.take(np.flatnonzero(curves.point_count))
    inputs, label = model.build_host_inputs(hosts)[:, rows], label[rows]
    has_host = hosts.is_measured()[rows] & (rng.random(len(rows)) < 0.5)
    # These weights bring the views to the balance of classes that WHXE's own would give.
    weights = np.ones(len(SUPERNOVAE.nodes))
    weights[SUPERNOVAE.leaf_nodes] = (
        model.weights * model.fractions / (np.bincount(label, minlength=len(CLASSES)) + 1) * len(label)
    )
    nodes = np.array(SUPERNOVAE.leaf_nodes)[label]
    with_redshift, without_redshift = (
        fit_weighted(build_curve_inputs(inputs, has_host, curves, redshift), nodes, weights, SUPERNOVAE, rng, 1)[0]
        for redshift in (hosts.redshift[rows], None)
    )
    return replace(model, curve_with_redshift=with_redshift, curve_without_redshift=without_redshift)
