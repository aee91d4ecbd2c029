"""The class network on simulated supernovae whose likelihood ratios are known."""

from dataclasses import replace

import numpy as np
import pytest

from hostcast.galaxies.hosts import Hosts, Photometry
from hostcast.models.default import DefaultModel
from hostcast.models.storage import load_bundled_model
from hostcast.training import fit_host_term
from hostcast.training.losses import encode_labels
from hostcast.training.optimizer import Schedule
from hostcast.training.samples import Sample
from hostcast.transients.taxonomy import SUPERNOVAE

ELLIPTICAL, SPIRAL = 0, 2


def create_hosts(morphology):
    row_count = len(morphology)
    return Hosts.create_unknown(row_count).replace(
        morphology=np.array(morphology, np.float32),
        offset_arcsec=np.full(row_count, 4.0),
        redshift=np.full(row_count, 0.04),
    )


def test_auxiliary_sample_teaches_a_morphology_but_not_its_own_selection(monkeypatch):
    monkeypatch.setattr(fit_host_term, "_SCHEDULE", Schedule((16,), step_count=1200, learning_rate=2e-2))
    monkeypatch.setattr(fit_host_term, "_COPY_COUNT", 2)
    # The reference has even odds of Ia in spirals, and no elliptical. The auxiliary survey is 4 times less likely to
    # select Ia, and its odds are 9 times higher in ellipticals than in spirals.
    counts = {(0, SPIRAL): (1000, 1000), (1, SPIRAL): (400, 1600), (1, ELLIPTICAL): (900, 400)}
    rows = [
        (*key, name)
        for key, pair in counts.items()
        for name, count in zip(("Ia", "II"), pair, strict=True)
        for _ in range(count)
    ]
    sample_index, morphology, names = zip(*rows, strict=True)
    hosts = create_hosts(morphology)
    sample = Sample(hosts, hosts, encode_labels(SUPERNOVAE, names), np.array(sample_index))
    term = load_bundled_model("default", DefaultModel).host_term
    network = fit_host_term.fit_host_network(
        sample,
        np.zeros((5, len(sample))),
        SUPERNOVAE,
        term.property_network,
        np.random.default_rng(0),
        is_auxiliary=sample.sample_index == 1,
    )
    term = replace(term, network=network, fractions=np.ones(5))

    def predict_p_ia(hosts):
        return term(hosts, Photometry.from_hosts(hosts), hosts.redshift)[1][0]

    hosts = create_hosts([SPIRAL, ELLIPTICAL])
    assert predict_p_ia(hosts) == pytest.approx([0.5, 0.9], abs=0.05)
    # No training row had a concentration, so it must have no effect.
    np.testing.assert_array_equal(predict_p_ia(hosts.replace(concentration=np.ones(2))), predict_p_ia(hosts))
