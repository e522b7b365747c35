# Table 2: CLIP, TPT and C-TPT under distribution shift.
datasets: [shifts]
backbones: [RN50, ViT-B/16]
seeds: [1, 2, 3]
methods:
  - {name: clip, trainer: ZeroShot, options: {prompt: a photo of a, lam: 0}}
  - {name: tpt, trainer: TPT, options: {prompt: a photo of a, lam: 0}}
  - {name: ctpt, trainer: CTPT, options: {prompt: a photo of a}}
  - name: clip-ensemble
    trainer: ZeroShot
    options:
      prompt: &four [[a photo of a, a photo of the, a picture of a, a picture of the]]
      lam: 0
  - {name: tpt-ensemble, trainer: TPT, options: {prompt: *four, lam: 0}}
  - {name: ctpt-ensemble, trainer: CTPT, options: {prompt: *four}}
