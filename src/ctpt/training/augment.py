"""Training views: the part of Dassl's `INPUT.TRANSFORMS` that prompt learning uses."""

from collections.abc import Callable
from dataclasses import dataclass

from PIL import Image
from torch import Tensor
from torchvision import transforms

from ctpt.checks import choose, number
from ctpt.errors import InputError
from ctpt.images.views import ViewMaker

# In Dassl's order. The backbone always normalises, and the centre crop replaces a random one.
TRANSFORMS = (
    *("random_resized_crop", "random_flip", "colorjitter", "randomgrayscale", "gaussian_blur"),
    *("center_crop", "normalize"),
)


@dataclass(frozen=True)
class Augment:
    """Fields of Dassl's `INPUT`, in lower case, with its defaults."""

    transforms: tuple[str, ...] = ()
    interpolation: str = "bilinear"
    rrcrop_scale: tuple[float, ...] = (0.08, 1.0)
    colorjitter_b: float = 0.4
    colorjitter_c: float = 0.4
    colorjitter_s: float = 0.4
    colorjitter_h: float = 0.1
    rgs_p: float = 0.2
    gb_p: float = 0.5
    gb_k: int = 21

    def build(self, maker: ViewMaker) -> Callable[[Image.Image], Tensor]:
        """An image -> uint8 [3, S, S]. It draws from torch's global generator."""
        chosen = {choose("transform", name, TRANSFORMS) for name in self.transforms}
        try:
            steps = self._steps(maker.size)
        except (TypeError, ValueError) as error:
            raise InputError(f"INPUT is not valid: {error}") from None
        first = (
            [] if "random_resized_crop" in chosen else [maker.centre_view, transforms.ToPILImage()]
        )
        used = [step for name, step in steps.items() if name in chosen]
        return transforms.Compose([*first, *used, transforms.PILToTensor()])

    def _steps(self, size: int) -> dict[str, Callable[[Image.Image], Image.Image]]:
        mode = choose("interpolation", self.interpolation, ["bilinear", "bicubic", "nearest"])
        low, high = self.rrcrop_scale
        scale = (number("RRCROP_SCALE[0]", low, 0, 1), number("RRCROP_SCALE[1]", high, low, 1))
        colour = (self.colorjitter_b, self.colorjitter_c, self.colorjitter_s, self.colorjitter_h)
        return {
            "random_resized_crop": transforms.RandomResizedCrop(
                size, scale, interpolation=transforms.InterpolationMode(mode)
            ),
            "random_flip": transforms.RandomHorizontalFlip(),
            "colorjitter": transforms.ColorJitter(*colour),
            "randomgrayscale": transforms.RandomGrayscale(self.rgs_p),
            "gaussian_blur": transforms.RandomApply(
                [transforms.GaussianBlur(self.gb_k)], self.gb_p
            ),
        }
