"""Seeded properties of the shared signal processing."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from channel_gan.dsp.burg import burg_spectrum
from channel_gan.dsp.correlation import lagged_sums
from channel_gan.dsp.least_squares import NormalEquations
from channel_gan.dsp.polynomial import IMAGE, LINEAR, Polynomial, Term, peak_of
from channel_gan.dsp.signals import real_columns, real_kernel
from channel_gan.dsp.tracking import fit_splines
from channel_gan.link.memory import WindowDesign, Windows

quick = settings(derandomize=True, deadline=None, max_examples=20)


@quick
@given(st.integers(0, 1000), st.sampled_from(["windows", "real", "complex"]))
def test_normal_equations_from_runs_equal_those_from_every_product(seed, kind):
    rng = np.random.default_rng(seed)
    x, rows = rng.standard_normal((3000, 4), np.float32), np.flatnonzero(np.repeat(rng.random(30) < 0.7, 100))
    structure = {LINEAR: range(-3, 9), IMAGE: range(2, 7), Term(1, 2, -1): range(-4, 4), Term(0, 2): range(6)}
    design = Polynomial(x, structure, peak_of(x, True), kind == "complex")
    design = WindowDesign((Windows(x), 6), (Windows(x**2), 0)) if kind == "windows" else design
    table, target = design(rows), rng.normal(size=(3000, 2))
    equations = NormalEquations(design, target, rows)
    assert np.mean(design.delays < 0) < 0.25
    np.testing.assert_allclose(equations.gram, table.conj().T @ table, atol=1e-6)
    np.testing.assert_allclose(equations.moments, table.conj().T @ target[rows], atol=1e-8)


@quick
@given(st.integers(0, 1000), st.sampled_from([3, 40]))
def test_lagged_sums_are_a_correlation_by_either_route(seed, most):
    y, x = np.random.default_rng(seed).normal(size=(2, 100, 2)) @ [1, 1j]
    np.testing.assert_allclose(
        lagged_sums(y, x, range(-most, most + 1)), np.correlate(y, x, "full")[99 - most : 100 + most]
    )


@quick
@given(st.integers(0, 1000))
def test_a_real_kernel_is_its_complex_matrix_and_image(seed):
    z, direct, image = np.random.default_rng(seed).normal(size=(3, 3, 3, 2)) @ [1, 1j]
    np.testing.assert_allclose(
        real_columns(z) @ real_kernel(direct, image), real_columns(z @ direct + z.conj() @ image)
    )


@pytest.mark.parametrize("seed", range(3))
def test_burg_finds_a_line_in_stretches_far_shorter_than_its_period(seed):
    rng = np.random.default_rng(seed)
    stretches = [
        np.exp(2j * np.pi * (0.004 * np.arange(12) + rng.random())) + 1e-3 * rng.normal(size=12) for _ in range(50)
    ]
    cycles, power = burg_spectrum(stretches)
    assert power.sum() == pytest.approx(1, rel=0.01) and power[np.abs(cycles - 0.004) < 5e-4].sum() > 0.99


@quick
@given(st.integers(0, 1000), st.integers(5, 200))
def test_splines_follow_a_cubic_in_each_stretch_and_ignore_unused_rows(seed, spacing):
    rng = np.random.default_rng(seed)
    edges = np.cumsum([0, *rng.integers(200, 400, 4)])
    gain = np.concatenate([np.polyval(rng.normal(size=4), np.linspace(0, 1, rows)) for rows in np.diff(edges)])
    x, used = rng.choice([-1.0, 1.0], (len(gain), 1)), rng.random(len(gain)) < 0.9
    tracked = fit_splines(x[..., None], np.where(used[:, None], x * gain[:, None], 1e3), spacing, edges, used)
    assert np.abs(tracked.gains[:, 0] - gain)[used].std() < 0.01
