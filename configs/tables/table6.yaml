# Table 6: the same methods as Table 1, from "an example of".
datasets: [fine_grained]
backbones: [RN50, ViT-B/16]
seeds: [1, 2, 3]
methods:
  - {name: clip-example, trainer: ZeroShot, options: {prompt: an example of, lam: 0}}
  - {name: tpt-example, trainer: TPT, options: {prompt: an example of, lam: 0}}
  - {name: ctpt-example, trainer: CTPT, options: {prompt: an example of}}
