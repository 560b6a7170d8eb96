import json

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.ndimage import gaussian_filter

import growth_ae
from experiments import image_link
from experiments.studies.analogue_link import rayleigh


def test_the_true_channel_has_unit_mean_power_gain_and_the_stated_snr():
    y = rayleigh(np.tile([1.0, 0.0, 10.0], (200_000, 1)), np.random.default_rng(0))
    assert np.mean(y**2, axis=0) == pytest.approx([1.05, 0.05], rel=0.02)
    assert y[:, 0].mean() == pytest.approx(np.sqrt(np.pi) / 2, rel=0.01)


def test_fine_tuning_through_the_learned_channel_helps_on_the_true_one_at_the_same_power(tmp_path):
    smooth = gaussian_filter(np.random.default_rng(0).standard_normal((600, 16, 16, 3)), (0, 3, 3, 1))
    images = np.clip(0.5 + 0.2 * smooth / smooth.std(), 0, 1)
    np.savez(tmp_path / "images.npz", x_train=images[:400], x_test=images[400:])
    growth_ae.build(16, "tuned", latent_size=24, width=12).save(tmp_path / "growth.keras")
    options = ["--data", tmp_path / "images.npz", "--pairs", 5000, "--channel-epochs", 200, "--steps", 100]
    arguments = [tmp_path / "growth.keras", *options, "--out", tmp_path / "run"]
    result = CliRunner().invoke(image_link.main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output

    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    before, after = (list(metrics[stage]["psnr_db"].values()) for stage in ("before", "after"))
    assert before == sorted(before) and after[0] > before[0] + 0.1
    assert [metrics[stage]["power"] for stage in ("before", "after")] == pytest.approx([1, 1], abs=0.1)
    assert (tmp_path / "run/image_link.png").stat().st_size > 10_000
