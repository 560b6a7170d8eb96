import keras
import numpy as np
import pytest
import tensorflow as tf

import growth_ae
from growth_ae.codes import Codes, dequantise, quantise
from growth_ae.images import to_floats
from growth_ae.pca import cosine_components, fit_pca
from growth_ae.prior import LatentPrior
from growth_ae.sheets import comparison_sheet


def test_a_built_model_compiles_and_fits(discs):
    keras.utils.set_random_seed(0)
    model, images = growth_ae.build(16, latent_size=8, width=12, topology=[(0, 1)]), to_floats(discs.draw(64))
    model.compile(keras.optimizers.Adam(1e-2), "mse")
    losses = model.fit(images, images, epochs=5, verbose=0).history["loss"]
    assert losses[-1] < losses[0]


def test_gradients_reach_the_encoder_through_a_channel_between_the_halves(small_model, discs):
    images = tf.constant(to_floats(discs.draw(4)))
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(small_model.decoder(0.5 * small_model.encoder(images)) - images))
    assert all(np.any(gradient) for gradient in tape.gradient(loss, small_model.encoder.trainable_variables))


def test_numpy_methods_agree_with_the_keras_call_for_any_count(small_model, discs):
    images = discs.draw(131)
    assert np.abs(small_model.encode(images)).max() <= 1
    np.testing.assert_allclose(small_model.reconstruct(images), small_model(to_floats(images)), atol=1e-5)
    assert small_model.encode(images[:0]).shape == (0, 8)


def test_interpolation_starts_at_the_first_image_and_stops_a_step_short_of_the_second(small_model, discs):
    images = discs.draw(2)
    first, second = small_model.encode(images)
    expected = small_model.decode([first, first + 15 * (second - first) / 16])
    np.testing.assert_allclose(small_model.interpolate(*images)[[0, 15]], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("images", "cause"), [(np.zeros((1, 3, 16, 16)), r"\(n, 16, 16, 3\)"), (np.full((1, 16, 16, 3), 255.0), "uint8")]
)
def test_wrong_images_are_refused(small_model, images, cause):
    with pytest.raises(ValueError, match=cause):
        small_model.encode(images)


@pytest.mark.parametrize(
    "setting", [{"image_size": 28}, {"preset": "big"}, {"latent_size": 0}, {"noise_radius": -1}, {"width": 50}]
)
def test_wrong_settings_are_refused(setting):
    with pytest.raises(ValueError, match=f"Received '?{next(iter(setting.values()))}"):
        growth_ae.build(**setting)


def test_the_prior_keeps_two_correlated_modes_apart():
    rng = np.random.default_rng(0)
    latents = rng.choice([-0.5, 0.5], (4000, 1)) * [1, 0] + rng.normal(0, 0.05, (4000, 1)) * [1, 2]
    prior = LatentPrior(2)
    with pytest.raises(ValueError, match="no fitted prior"):
        prior.sample(1, rng)
    prior.fit(latents)
    samples = prior.sample(4000, rng)
    assert np.mean(np.abs(samples[:, 0]) < 0.25) < 0.01  # One Gaussian would put 38 % there.
    assert np.corrcoef(samples[samples[:, 0] > 0].T)[0, 1] > 0.95


def test_pca_recovers_a_low_rank_set_that_cosines_do_not():
    rng = np.random.default_rng(0)
    images = (0.5 + rng.normal(size=(50, 4)) @ rng.normal(0, 0.02, (4, 768))).reshape(50, 16, 16, 3)
    np.testing.assert_allclose(fit_pca(images[:40], 4).reconstruct(images[40:]), images[40:], atol=1e-4)
    cosines = cosine_components(16, 4)
    np.testing.assert_allclose(cosines.basis @ cosines.basis.T, np.eye(4), atol=1e-6)
    assert np.abs(cosines.reconstruct(images) - images).max() > 0.05


def test_a_byte_is_within_half_a_level_of_its_latent():
    latents = np.linspace(-1, 1, 1001)
    assert quantise(latents)[[0, 500, -1]].tolist() == [-127, 0, 127]
    assert np.abs(dequantise(quantise(latents)) - latents).max() <= 0.5 / 127 + 1e-7


def test_codes_open_only_with_their_own_model(small_model, discs, tmp_path):
    Codes.encode(small_model, discs).save(tmp_path / "codes.npz")
    expected = quantise(small_model.encode(discs.take(range(len(discs)))))
    np.testing.assert_array_equal(Codes.load(tmp_path / "codes.npz", small_model).codes, expected)
    with pytest.raises(ValueError, match="different model"):
        Codes.load(tmp_path / "codes.npz", growth_ae.build(16, latent_size=8, width=12))


def test_a_comparison_sheet_puts_each_original_above_its_reconstruction():
    greys = np.arange(3, dtype="uint8")[:, None, None, None] * np.ones((1, 4, 4, 3), "uint8")
    page = np.asarray(comparison_sheet(greys, greys + 100, columns=2))
    assert page[::66, ::66, 0].tolist() == [[0, 1], [100, 101], [2, 255], [102, 255]]
