"""Names for WordNet ids, such as `n02123045`."""

from collections.abc import Sequence
from functools import cache

# Both take seconds to import.
lazy from open_clip import IMAGENET_CLASSNAMES
lazy from timm.data import ImageNetInfo

from ctpt.errors import InputError
from ctpt.names.ids import WORDNET_ID


@cache
def imagenet_names() -> dict[str, str]:
    """OpenAI's names for ImageNet's 1,000 classes, as in CoOp."""
    return dict(zip(ImageNetInfo().label_names(), IMAGENET_CLASSNAMES, strict=True))


@cache
def _imagenet_21k_names() -> dict[str, str]:
    info = ImageNetInfo("imagenet-21k")
    return {wnid: info.label_name_to_description(wnid).split(",")[0] for wnid in info.label_names()}


def name_wordnet_ids(texts: Sequence[str], source: object, way_out: str) -> list[str]:
    """`texts`, with a name in the place of each WordNet id."""
    names = []
    for text in texts:
        is_wnid = WORDNET_ID.fullmatch(text)
        name = (imagenet_names().get(text) or _imagenet_21k_names().get(text)) if is_wnid else text
        if name is None:
            raise InputError(f"{source}: {text} is not one of ImageNet's WordNet ids. {way_out}")
        names.append(name)
    return names
