"""CoOp's training step as its paper states it, on stock `clip` modules and 77 tokens a class."""

import torch
import torch.nn.functional as F

import literal


class LiteralCoOp(literal.LiteralCTPT):
    """The class name comes last. `lam` weighs C-TPT's term."""

    def __init__(self, model, classes, context, lam=1.0, lr=0.002):
        super().__init__(model, classes, " ".join("X" * len(context)), lam, lr)
        self.context = context.clone().requires_grad_()
        self.optimiser = torch.optim.SGD([self.context], lr, momentum=0.9, weight_decay=5e-4)

    def image_features(self, pixels):
        return literal.unit(self.model.encode_image(pixels))

    def train_step(self, features, labels):
        text = self.text_features(self.context)
        dispersion = (text - text.mean(0)).norm(dim=-1).mean()
        loss = F.cross_entropy(self.logits(features, text), labels) - self.lam * dispersion
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        return loss.item()
