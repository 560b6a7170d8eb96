import os
from pathlib import Path

import numpy as np
import pytest

import growth_ae


def convolution(weight):
    """PyTorch's (out, in/g, h, w) as a matrix (h · w · in/g, out)."""
    return weight.transpose(2, 3, 1, 0).reshape(-1, len(weight))


def by_output(weight, groups):
    """PyTorch's transposed layout (in, out/g, h, w) as (out, in/g, h, w)."""
    return np.concatenate([part.swapaxes(0, 1) for part in np.split(weight, groups)])


def conv_f_weights(reference, name, groups):
    flipped = by_output(reference[f"{name}.0.weight"], groups)[:, :, ::-1, ::-1]
    return [convolution(flipped), convolution(reference[f"{name}.2.weight"])]


def block_weights(reference, name, transposed):
    def norm(part):
        return [reference[f"{name}.{part}.1.{key}"] for key in ("weight", "bias", "running_mean", "running_var")]

    def projection(part, groups=1, transposed=transposed):
        weight = reference[f"{name}.{part}.weight"]
        if not transposed:
            return convolution(weight)
        return by_output(weight, groups).transpose(1, 2, 3, 0).reshape(len(weight) // groups, -1)

    verb = "div" if transposed else "merge"
    change, cell = f"{verb}_change_determinant", f"cell_{verb}"
    return [
        *[projection("compenv_conv.0", 1, False), *norm("compenv_conv"), projection("compenv_conv.3", 1, False)],
        *[*conv_f_weights(reference, f"{name}.{change}.0", 1), *norm(change), projection(f"{change}.3")],
        *[projection(f"{cell}.0", 3), *norm(cell), *conv_f_weights(reference, f"{name}.{cell}.3", 3)],
        *[projection("born.0"), *norm("born"), projection("born.3")],
    ]


@pytest.fixture(scope="module")
def model():
    return growth_ae.build(image_size=32, preset="paper")


def trainable_count(model):
    return sum(np.prod(weight.shape) for weight in model.trainable_weights)


def test_parameter_counts_are_the_originals(model):
    assert trainable_count(model) == 851_616
    assert trainable_count(growth_ae.build(image_size=64, preset="paper")) == 1_114_560


def test_the_original_weights_give_the_original_latent_and_output(model):
    if "CHANNEL_GAN_SHARED" not in os.environ:
        pytest.skip("CHANNEL_GAN_SHARED does not name the folder that holds reference/simple_growth.npz")
    reference = np.load(Path(os.environ["CHANNEL_GAN_SHARED"]) / "reference" / "simple_growth.npz")
    model.encoder.get_layer("stem").set_weights(conv_f_weights(reference, "conv1", 3))
    model.encoder.get_layer("bottleneck").set_weights([reference["fc.weight"].T])
    for index in range(3):
        model.encoder.get_layer(f"encode_{index}").set_weights(block_weights(reference, f"en.{index}", False))
        model.decoder.get_layer(f"grow_{index}").set_weights(block_weights(reference, f"de.{index}", True))

    np.testing.assert_allclose(model.encoder(reference["input"]), reference["latent"], atol=1e-4, rtol=0)
    np.testing.assert_allclose(model(reference["input"]), reference["output"], atol=1e-4, rtol=0)
