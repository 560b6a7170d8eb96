import json
import zipfile

import keras
import numpy as np
import pytest

import growth_ae
from growth_ae.evaluation.pixels import psnr


def rewrite(source, target, edit):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        config = json.loads(old.read("config.json"))
        edit(config["config"])
        for name in old.namelist():
            new.writestr(name, json.dumps(config) if name == "config.json" else old.read(name))
    return target


@pytest.mark.parametrize("preset", ["paper", "tuned"])
def test_format_1_loads_with_the_outputs_that_its_writer_gave(saved, preset):
    model, expected = growth_ae.load(saved / f"{preset}_v1.keras"), np.load(saved / f"{preset}_v1.npz")
    images = growth_ae.open_images(saved / "discs.npz", "test").take([0, 1])
    np.testing.assert_allclose(model.reconstruct(images), expected["outputs"], atol=1e-4)
    np.testing.assert_allclose(model.sample(2, seed=0), expected["samples"], atol=1e-4)


def test_a_checkpoint_of_format_1_restores_the_weights_that_it_scored(saved, discs):
    model = growth_ae.build(16, "tuned", latent_size=8, width=12)
    trainer = growth_ae.Trainer(model, discs, growth_ae.recipe_for("tuned", epochs=10))
    trainer.load_checkpoint(saved / "checkpoint_v1.npz")
    held_out = trainer.batches.held_out
    assert trainer.step == int(trainer.optimizer.iterations) == 101
    assert psnr(held_out, model.reconstruct(held_out)) == pytest.approx(trainer.history[-1]["psnr_db"], abs=1e-4)


def test_a_saved_model_loads_through_keras_alone(small_model, tmp_path):
    small_model.save(tmp_path / "again.keras")
    again = keras.models.load_model(tmp_path / "again.keras")
    assert again.architecture == small_model.architecture
    np.testing.assert_array_equal(again.sample(3, seed=1), small_model.sample(3, seed=1))


def test_a_newer_format_asks_for_an_upgrade(saved, tmp_path):
    path = rewrite(saved / "tuned_v1.keras", tmp_path / "new.keras", lambda config: config.update(format_version=2))
    with pytest.raises(ValueError, match="new.keras has format 2.*Upgrade"):
        growth_ae.load(path)


@pytest.mark.parametrize("damage", ["cut short", "bytes changed"])
def test_a_damaged_file_is_named(saved, tmp_path, damage):
    data = (saved / "tuned_v1.keras").read_bytes()
    middle = len(data) // 2
    (tmp_path / "bad.keras").write_bytes(
        data[:middle] + (b"" if damage == "cut short" else bytes(9) + data[middle + 9 :])
    )
    with pytest.raises(ValueError, match="bad.keras is damaged"):
        growth_ae.load(tmp_path / "bad.keras")


def test_another_kind_of_model_is_refused(tmp_path):
    keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)]).save(tmp_path / "other.keras")
    with pytest.raises(ValueError, match="another kind of model"):
        growth_ae.load(tmp_path / "other.keras")


def test_a_file_that_holds_code_is_refused(saved, tmp_path):
    code = keras.saving.serialize_keras_object(keras.layers.Lambda(lambda x: x))
    path = rewrite(saved / "tuned_v1.keras", tmp_path / "code.keras", lambda config: config.update(prior=code))
    with pytest.raises(ValueError, match="altered.*Lambda"):
        growth_ae.load(path)
