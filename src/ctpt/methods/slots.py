"""The memory of TDA and OGA: a few slots a class, for the images of lowest entropy."""

from torch import Tensor


def claim_slot(entropies: Tensor, newcomer: float) -> int | None:
    """The slot that an image takes among its class's `entropies` [S], which are updated.

    It is the slot of highest entropy, and `None` unless the newcomer's is strictly lower.
    """
    held = entropies.tolist()
    if not newcomer < max(held):
        return None
    slot = held.index(max(held))
    entropies[slot] = newcomer
    return slot
