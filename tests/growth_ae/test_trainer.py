import itertools
import runpy
from pathlib import Path

import keras
import numpy as np
import pytest
from sklearn.datasets import load_sample_image
from sklearn.feature_extraction.image import extract_patches_2d

import growth_ae
from growth_ae.codes import fingerprint
from growth_ae.evaluation.pixels import psnr
from growth_ae.pca import fit_pca
from growth_ae.training.batches import Batches

build_tiny = runpy.run_path(Path(__file__).parent / "fixtures" / "tiny.py")["build"]


def new_trainer(images, recipe="tuned", build=build_tiny, **changes):
    keras.utils.set_random_seed(0)
    model = build(16, recipe, latent_size=48, width=24)
    return growth_ae.Trainer(model, images, growth_ae.recipe_for(recipe, **{"epochs": 2} | changes))


def numbered(count):
    return growth_ae.Images.from_array(np.arange(count)[:, None, None] * np.ones((16, 16), int))


def test_the_tuned_preset_starts_at_pca_and_passes_it():
    photo = load_sample_image("flower.jpg")[::2, ::2]  # Ships with scikit-learn.
    train, test = (
        extract_patches_2d(part, (16, 16), max_patches=4000, random_state=0) for part in np.split(photo, 2, axis=1)
    )
    trainer = new_trainer(growth_ae.Images.from_array(train), build=growth_ae.build)
    trainer.run()
    pca, held_out = fit_pca(trainer.batches.first(len(train)), 48), trainer.batches.held_out
    assert trainer.history[0]["psnr_db"] == pytest.approx(psnr(held_out, pca.reconstruct(held_out)), abs=0.05)
    # A network this narrow gains about 0.1 dB in 250 steps.
    assert psnr(test, trainer.model.reconstruct(test)) > psnr(test, pca.reconstruct(test)) + 0.05


def test_the_paper_preset_learns(discs):
    trainer = new_trainer(discs, "paper", growth_ae.build, epochs=4)
    trainer.run()
    assert trainer.history[-1]["psnr_db"] > trainer.history[0]["psnr_db"] + 1


def test_a_resumed_run_ends_with_the_same_bits(discs, tmp_path):
    unbroken = new_trainer(discs)
    unbroken.run()
    first = new_trainer(discs)
    first.run([lambda trainer: trainer.step == 6 and trainer.stop()])
    first.save_checkpoint(tmp_path / "checkpoint")
    assert 0 < first.progress < 1
    second = new_trainer(discs)
    second.load_checkpoint(tmp_path / "checkpoint")
    second.run()
    assert fingerprint(second.model) == fingerprint(unbroken.model)
    with pytest.raises(ValueError, match="different seed, images"):
        new_trainer(numbered(20), seed=1).load_checkpoint(tmp_path / "checkpoint")


def test_minutes_end_the_run_and_the_best_weights_are_kept(discs):
    trainer = new_trainer(discs, epochs=None, minutes=1, learning_rate=30)  # A rate that wrecks the start.
    trainer.clock = itertools.count(step=10).__next__
    trainer.run()
    assert (trainer.step, trainer.seconds) == (5, 60)
    assert trainer.history[-1]["psnr_db"] < trainer.history[0]["psnr_db"] - 1
    held_out = trainer.batches.held_out
    assert psnr(held_out, trainer.finish().reconstruct(held_out)) == trainer.history[0]["psnr_db"]


def test_sharpening_trains_the_critic_and_the_decoder_alone(discs):
    trainer, images = new_trainer(discs, "sharpen"), discs.draw(32)
    latents, pair = trainer.model.encode(images), (images / np.float32(255), trainer.model.reconstruct(images))
    untrained_loss = trainer.critic.losses(*pair)[1]
    trainer.run()
    assert trainer.critic.losses(*pair)[1] < untrained_loss
    np.testing.assert_array_equal(trainer.finish().encode(images), latents)
    assert np.abs(trainer.model.reconstruct(images) - pair[1]).max() > 0.01


def test_an_epoch_shows_each_training_image_once_across_replicas_and_no_held_out_one():
    batches = Batches(numbered(40), batch_size=4, seed=0)
    first, second = (
        [int(image[0, 0, 0]) for step in steps for replica in (0, 1) for image in batches.batch(step, replica, 2)]
        for steps in (range(9), range(9, 18))
    )
    assert sorted([*first, *batches.held_out[:, 0, 0, 0]]) == list(range(40))
    assert first != second and sorted(first) == sorted(second)


def test_the_papers_recipe_is_the_papers():
    recipe = growth_ae.recipe_for("paper")
    adam = recipe.build_optimizer()
    assert (recipe.epochs, recipe.batch_size, adam.beta_1, adam.beta_2, adam.epsilon) == (48, 16, 0.5, 0.999, 1e-8)
    assert recipe.learning_rate_at(0) == recipe.learning_rate_at(0.99) == 1e-3


def test_the_tuned_rate_anneals_within_the_minutes_given():
    recipe = growth_ae.recipe_for("tuned", minutes=5)
    assert recipe.epochs is None
    assert (recipe.learning_rate_at(0.2), recipe.learning_rate_at(1)) == (recipe.learning_rate, 0)


@pytest.mark.parametrize("change", [{"epochs": 0}, {"minutes": float("nan")}, {"epochs": None}, {"seed": -1}])
def test_an_impossible_recipe_is_refused(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        growth_ae.recipe_for("tuned", **change)
