"""What a user chooses about the network."""

from dataclasses import dataclass

IMAGE_SIZES = (16, 32, 64, 128)
EIGHT_NEIGHBOURS = ((0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1))


@dataclass(frozen=True)
class Architecture:
    """`topology` lists each cell's neighbours as `(x, y)`. `width` is the number of hidden channels.

    `growth=False` leaves only each block's cell, which makes the tuned preset a plain residual network.
    """

    preset: str
    image_size: int
    latent_size: int
    noise_radius: float
    width: int
    topology: tuple[tuple[int, int], ...] = EIGHT_NEIGHBOURS
    growth: bool = True

    def __post_init__(self) -> None:
        if self.image_size not in IMAGE_SIZES:
            raise ValueError(f"The image size must be one of {IMAGE_SIZES}. Received {self.image_size}.")
        if not 1 <= self.latent_size <= 3 * self.image_size**2:
            raise ValueError(
                f"The latent size must be from 1 to {3 * self.image_size**2}. Received {self.latent_size}."
            )
        if not 0 <= self.noise_radius <= 1:
            raise ValueError(f"The noise radius must be from 0 to 1. Received {self.noise_radius}.")
        if self.width < 12 or self.width % 12:
            raise ValueError(f"The width must be a positive multiple of 12. Received {self.width}.")
        if not self.topology or any(len(neighbour) != 2 for neighbour in self.topology):
            raise ValueError(f"The topology must be one or more (x, y) offsets. Received {self.topology}.")
        object.__setattr__(self, "topology", tuple((x, y) for x, y in self.topology))  # JSON gives lists.
        if not self.growth and self.preset == "paper":
            raise ValueError('The paper preset has no plain form. Use preset="tuned" with growth=False.')
