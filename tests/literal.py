"""C-TPT as the paper states it: stock `clip` modules, 77 tokens, PIL and `torch.optim.AdamW`.

It shares no code with ctpt. The tests hold ctpt to it, and the benchmark times ctpt against it.
"""

import clip
import numpy as np
import torch
from PIL import Image, ImageOps
from torchvision import transforms

normalise = transforms.Compose(
    [
        transforms.ToTensor(),
        transforms.Normalize(
            (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
        ),
    ]
)


def affine(image, *coefficients):
    return image.transform(image.size, Image.AFFINE, coefficients, resample=Image.BILINEAR)


OPERATIONS = {
    "autocontrast": lambda image, _: ImageOps.autocontrast(image),
    "equalize": lambda image, _: ImageOps.equalize(image),
    "posterize": ImageOps.posterize,
    "solarize": ImageOps.solarize,
    "rotate": lambda image, degrees: image.rotate(degrees, resample=Image.BILINEAR),
    "shear_x": lambda image, slope: affine(image, 1, slope, 0, 0, 1, 0),
    "shear_y": lambda image, slope: affine(image, 1, 0, 0, slope, 1, 0),
    "translate_x": lambda image, pixels: affine(image, 1, 0, pixels, 0, 1, 0),
    "translate_y": lambda image, pixels: affine(image, 1, 0, 0, 0, 1, pixels),
}


def random_step(size):
    name = np.random.choice(list(OPERATIONS))
    level, sign = np.random.uniform(0.1, 1), np.random.choice([-1, 1])
    if name.startswith("shear"):
        return name, sign * 0.03 * level
    if name.startswith("translate"):
        return name, sign * int(level * size / 30)
    others = {"posterize": 4, "solarize": 256 - int(25.6 * level), "rotate": sign * int(3 * level)}
    return name, others.get(name, 0)


def random_mix(size):
    chains = [[random_step(size) for _ in range(np.random.randint(1, 4))] for _ in range(3)]
    own = np.random.uniform()
    return chains, [own, *(1 - own) * np.random.dirichlet([1, 1, 1])]


def mix(crop, chains, weights):
    mixed = weights[0] * normalise(crop)
    for chain, weight in zip(chains, weights[1:], strict=True):
        image = crop
        for name, strength in chain:
            image = OPERATIONS[name](image, strength)
        mixed += weight * normalise(image)
    return mixed


def centre_view(image, size):
    resized = transforms.Resize(size, transforms.InterpolationMode.BICUBIC)(image)
    return normalise(transforms.CenterCrop(size)(resized))


def make_views(image, size, count=64, augmix=True):
    views = [centre_view(image, size)]
    for _ in range(count - 1):
        crop = transforms.RandomHorizontalFlip()(transforms.RandomResizedCrop(size)(image))
        views.append(mix(crop, *random_mix(size)) if augmix else normalise(crop))
    return torch.stack(views)


def unit(features):
    return features / features.norm(dim=-1, keepdim=True)


def entropy(probabilities):
    return -(probabilities * probabilities.clamp(min=1e-37).log()).sum(-1)


class LiteralCTPT:
    def __init__(self, model, classes, prompt="a photo of a", lam=50, lr=5e-3, steps=1, keep=0.1):
        self.model = model.requires_grad_(False)
        self.lam, self.lr, self.steps, self.keep = lam, lr, steps, keep
        before, _, after = (prompt if "{}" in prompt else prompt + " {}").partition("{}")
        sentences = [f"{before}{name.replace('_', ' ')}{after}." for name in classes]
        self.tokens = clip.tokenize(sentences).to(model.logit_scale.device)
        self.ends = self.tokens.argmax(-1)
        self.embeddings = model.token_embedding(self.tokens)  # [C, 77, W]
        head, tail = (int(clip.tokenize(text).argmax()) - 1 for text in (before, after))
        places = [[*range(1, 1 + head), *range(e - 1 - tail, e - 1)] for e in self.ends.tolist()]
        self.rows = torch.arange(len(classes), device=self.tokens.device)
        self.places = self.tokens.new_tensor(places).long()  # [C, M]
        self.initial_context = self.embeddings[0, self.places[0]]

    def text_features(self, context):
        model, x = self.model, self.embeddings.clone()
        x[self.rows[:, None], self.places] = context
        x = model.transformer((x + model.positional_embedding).transpose(0, 1)).transpose(0, 1)
        return unit(model.ln_final(x)[self.rows, self.ends] @ model.text_projection)

    def logits(self, features, text):
        return self.model.logit_scale.exp() * features @ text.T

    def tune(self, features):
        context = self.initial_context.clone().requires_grad_()
        optimiser = torch.optim.AdamW([context], self.lr)
        for step in range(self.steps):
            text = self.text_features(context)
            probabilities = self.logits(features, text).softmax(-1)
            if step == 0:
                kept = entropy(probabilities).argsort()[: max(1, int(self.keep * len(features)))]
            dispersion = (text - text.mean(0)).norm(dim=-1).mean()
            optimiser.zero_grad()
            (entropy(probabilities[kept].mean(0)) - self.lam * dispersion).backward()
            optimiser.step()
        return context.detach()

    def log_probs(self, features):
        """From one image's unit view features [V, D]."""
        return self.logits(features[0], self.text_features(self.tune(features))).log_softmax(-1)

    def answer(self, views):
        """From one image's normalised views [V, 3, S, S]."""
        context = self.tune(unit(self.model.encode_image(views)))
        centre = unit(self.model.encode_image(views[:1]))[0]
        return self.logits(centre, self.text_features(context)).log_softmax(-1)
