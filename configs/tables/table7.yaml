# Table 7: the same methods as Table 1, from "a photo of the cool".
datasets: [fine_grained]
backbones: [RN50, ViT-B/16]
seeds: [1, 2, 3]
methods:
  - {name: clip-cool, trainer: ZeroShot, options: {prompt: a photo of the cool, lam: 0}}
  - {name: tpt-cool, trainer: TPT, options: {prompt: a photo of the cool, lam: 0}}
  - {name: ctpt-cool, trainer: CTPT, options: {prompt: a photo of the cool}}
