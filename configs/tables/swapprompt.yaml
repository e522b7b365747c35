# The tables of SwapPrompt's appendix.
datasets: [caltech101, dtd, oxford_flowers, oxford_pets, ucf101]
backbones: [RN50, ViT-B/16]
seeds: [1, 2, 3]
methods:
  - {name: clip, trainer: ZeroShot, options: {prompt: a photo of a, lam: 0}}
  - {name: upl, trainer: SwapPrompt, config: upl, options: {lam: 0}}
  - {name: tpt, trainer: TPT, options: {prompt: a photo of a, lam: 0}}
  - {name: swapprompt, trainer: SwapPrompt}
table: {metrics: [accuracy, ece, confidence_right, confidence_wrong]}
