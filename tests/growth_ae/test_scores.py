from unittest import mock

import huggingface_hub
import numpy as np
import pytest
import scipy.linalg
import tensorflow as tf

from growth_ae.evaluation.inception import HUB_WEIGHTS, InceptionFeatures
from growth_ae.evaluation.interpolation import interpolation_scores
from growth_ae.evaluation.pixels import ms_ssim, psnr, ssim
from growth_ae.evaluation.scores import Protocol, feature_distances, through_jpeg
from growth_ae.images import to_floats


@pytest.fixture
def features(tmp_path):
    """The real cache around a stand-in network, whose features are one row of pixels."""
    (tmp_path / "stand-in").write_bytes(b"weights")
    features = InceptionFeatures(tmp_path / "cache", tmp_path / "stand-in")
    features._network = mock.Mock(side_effect=lambda images: to_floats(images[:, 8, :, 0]))
    return features


def test_psnr_is_of_the_mean_error():
    errors = np.array([0.0, 0.1])[:, None, None, None] * np.ones((2, 4, 4, 3))
    assert psnr(np.zeros_like(errors), errors) == pytest.approx(-10 * np.log10(0.005), abs=1e-4)


def test_stacked_similarity_equals_tensorflows_image_by_image(discs):
    originals = to_floats(discs.draw(9))
    blurred = (originals + np.roll(originals, 1, axis=1)) / 2
    assert ssim(originals, blurred) == pytest.approx(np.mean(tf.image.ssim(originals, blurred, 1)), abs=1e-5)
    large = [tf.image.resize(images[:2], (256, 256)) for images in (originals, blurred)]
    assert ssim(originals[:2], blurred[:2], upsample=True) == pytest.approx(np.mean(tf.image.ssim(*large, 1)), abs=1e-4)
    assert ms_ssim(originals[:2], blurred[:2]) == pytest.approx(np.mean(tf.image.ssim_multiscale(*large, 1)), abs=1e-4)


def test_fid_is_the_closed_form_and_kid_is_zero_for_one_distribution():
    rng = np.random.default_rng(0)
    real, same, other = rng.normal(size=(3, 500, 6))
    other = other @ rng.normal(size=(6, 6)) + 1
    first, second = np.cov(real.T), np.cov(other.T)
    spread = np.trace(first + second - 2 * scipy.linalg.sqrtm(first @ second))
    fid, kid = feature_distances(real, other)
    assert fid == pytest.approx(np.sum((real.mean(0) - other.mean(0)) ** 2) + spread, rel=1e-6)
    assert abs(feature_distances(real, same)[1]) < 0.05 < 1 < kid  # KID's noise at this size is about 0.01.


def test_features_are_computed_once(features, discs):
    whole = features(discs.draw(128))
    features._network.reset_mock()
    np.testing.assert_array_equal(features(discs.draw(64)), whole[:64])
    features._network.assert_not_called()


def test_lossless_compares_an_image_with_itself_and_the_paper_does_not(features, discs):
    lossless, paper = (
        Protocol(name, 4, 4, features).score_reconstructions(to_floats, discs) for name in ("lossless", "paper")
    )
    assert lossless["fid"] == pytest.approx(0, abs=1e-6) and lossless["ssim"] == pytest.approx(1)
    expected = feature_distances(features(through_jpeg(discs.draw(4, seed=1))), features(through_jpeg(discs.draw(4))))
    assert paper["fid"] == pytest.approx(expected[0]) and paper["fid"] > 0.01
    assert (paper["protocol"], paper["fid_samples"], paper["weights"]) == ("paper", 4, "stand-in")


def test_a_cross_fade_is_even_and_straight(discs):
    fading = mock.Mock(interpolate=lambda first, second: np.linspace(first, second, 16))
    assert interpolation_scores(fading, discs.draw(4)) == pytest.approx({"largest_step": 1, "detour": 1})


def test_a_failed_download_says_how_to_pass_the_weights(tmp_path):
    offline = mock.patch.object(huggingface_hub, "hf_hub_download", side_effect=OSError)
    with offline, pytest.raises(ValueError, match="--inception-weights"):
        InceptionFeatures(tmp_path)


def test_the_real_weights_tell_a_disc_from_its_blur_but_less_than_from_noise(tmp_path, discs):
    if not isinstance(path := huggingface_hub.try_to_load_from_cache(HUB_WEIGHTS, "model.safetensors"), str):
        pytest.skip(f"{HUB_WEIGHTS} has not been downloaded")
    disc = discs.draw(1)
    noise = np.random.default_rng(0).integers(0, 256, disc.shape, "uint8")
    with mock.patch.object(huggingface_hub, "hf_hub_download", return_value=path):
        found = InceptionFeatures(tmp_path)(np.concatenate([disc, through_jpeg(disc), noise]))
    assert found.shape == (3, 2048) and 0.1 < found.mean() < 1
    assert 0 < np.linalg.norm(found[0] - found[1]) < np.linalg.norm(found[0] - found[2])
