"""Tiny random models of other libraries, each with what that library would answer."""

import json
import math
import string
from pathlib import Path
from typing import Any, NamedTuple

import open_clip
import torch
import transformers
from safetensors.torch import save_file

from literal import unit

_VISION = {"image_size": 32, "layers": 2, "width": 128, "patch_size": 8}
_TEXT = {"context_length": 77, "vocab_size": 49408, "width": 128, "heads": 2, "layers": 2}
_SQUASH = {"mean": [0.5] * 3, "std": [0.5] * 3, "resize_mode": "squash"}

# Changes to the image tower, the text tower, the model and the preprocessing.
OPEN_CLIP = {
    "quick": ({}, {}, {"quick_gelu": True}, {}),
    "gelu": ({}, {}, {}, {}),
    "heads_80": ({"width": 320, "head_width": 80}, {"width": 160}, {}, {}),
    "resnet": ({"image_size": 64, "layers": [1, 1, 1, 1], "width": 8}, {}, {}, {}),
    "both_ways": ({}, {"no_causal_mask": True, "pool_type": "last"}, {}, _SQUASH),
    "mean_pool": ({"pool_type": "avg"}, {}, {"quick_gelu": True}, {"resize_mode": "longest"}),
    "epsilon": ({}, {"norm_kwargs": {"eps": 1e-3}}, {"quick_gelu": True}, {}),
    "bert": ({}, {}, {}, {"interpolation": "bilinear"}),
}
KINDS = [*OPEN_CLIP, "hf_clip", "hf_siglip"]


class Library(NamedTuple):
    folder: Path
    model: Any
    tokenize: Any  # sentences -> [N, T]
    encode_text: Any
    encode_images: Any  # PIL images -> [N, D]
    embedding: Any

    def zero_shot(self, images, sentences):
        text = unit(self.encode_text(self.tokenize(sentences)))
        return (25 * unit(self.encode_images(images)) @ text.T).log_softmax(-1)


def build(kind, folder):
    torch.manual_seed(0)
    library = _transformers(kind, folder) if kind.startswith("hf_") else _open_clip(kind, folder)
    library.model.eval().requires_grad_(False)
    return library


def _word_pieces(folder):
    letters = [*string.ascii_lowercase, *string.digits, *".,"]
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "photo", "of", *letters]
    words += [f"##{letter}" for letter in letters]
    (folder / "vocab.txt").write_text("\n".join(words))
    tokenizer = transformers.BertTokenizer.from_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return tokenizer


def _open_clip(kind, folder):
    vision, text, top, pixels = OPEN_CLIP[kind]
    text = _TEXT | text
    if kind == "bert":
        sizes = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
        sizes["initializer_range"] = 0.1  # at the default, all sentences give nearly one feature
        transformers.BertConfig(vocab_size=len(_word_pieces(folder)), **sizes).save_pretrained(
            folder
        )
        text = {"hf_model_name": str(folder), "hf_tokenizer_name": str(folder)}
        text |= {"hf_proj_type": "mlp", "hf_pooler_type": "cls_last_hidden_state_pooler"}
    config = {"embed_dim": 48, "vision_cfg": _VISION | vision, "text_cfg": text, **top}
    content = {"model_cfg": config, "preprocess_cfg": pixels}
    (folder / "open_clip_config.json").write_text(json.dumps(content))
    name = f"local-dir:{folder}"
    model, _, transform = open_clip.create_model_and_transforms(name, pretrained_text=False)
    model.logit_scale.data.fill_(math.log(25))
    save_file(model.state_dict(), folder / "open_clip_model.safetensors")
    table = (
        model.text.transformer.get_input_embeddings() if kind == "bert" else model.token_embedding
    )

    def encode_images(images):
        return model.encode_image(torch.stack([transform(image) for image in images]))

    tokenize = open_clip.get_tokenizer(name)
    return Library(folder, model, tokenize, model.encode_text, encode_images, table)


def _transformers(kind, folder):
    tokenizer, square = _word_pieces(folder), {"height": 32, "width": 32}
    sizes = {"hidden_size": 48, "intermediate_size": 96, "num_hidden_layers": 2}
    sizes["num_attention_heads"] = 2
    text = sizes | {"vocab_size": len(tokenizer), "max_position_embeddings": 64}
    text |= {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
    towers = {"text_config": text, "vision_config": sizes | {"image_size": 32, "patch_size": 8}}
    if kind == "hf_clip":
        model = transformers.CLIPModel(transformers.CLIPConfig(**towers, projection_dim=48))
        images = transformers.CLIPImageProcessor(size={"shortest_edge": 36}, crop_size=square)
        processor = transformers.CLIPProcessor(images, tokenizer)
    else:
        model = transformers.SiglipModel(transformers.SiglipConfig(**towers))
        images = transformers.SiglipImageProcessor(size=square)
        processor = transformers.SiglipProcessor(images, tokenizer)
    model.logit_scale.data.fill_(math.log(25))
    for part in (model, processor):
        part.save_pretrained(folder)
    blank = torch.zeros(1, 3, 32, 32)

    def tokenize(sentences):
        return tokenizer(
            sentences, padding="max_length", max_length=64, return_tensors="pt"
        ).input_ids

    def encode_images(pictures):
        return model(
            tokenize(["a"]), images(pictures, return_tensors="pt").pixel_values
        ).image_embeds

    table = model.text_model.embeddings.token_embedding
    return Library(
        folder, model, tokenize, lambda x: model(x, blank).text_embeds, encode_images, table
    )
