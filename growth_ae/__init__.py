"""The pattern-theory autoencoder of arXiv 2104.02651. Images are channels-last, within [0, 1]."""

from growth_ae.images import Images, open_images
from growth_ae.model import GrowthAutoencoder, build
from growth_ae.storage import load
from growth_ae.training.recipe import Recipe, recipe_for
from growth_ae.training.trainer import Trainer

__all__ = ["GrowthAutoencoder", "Images", "Recipe", "Trainer", "build", "load", "open_images", "recipe_for"]
