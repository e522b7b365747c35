# Table 10: PromptAlign without and with C-TPT, under distribution shift.
datasets: [shifts]
backbones: [ViT-B/16]
seeds: [1, 2, 3]
methods:
  - {name: clip, trainer: ZeroShot, options: {prompt: a photo of a, lam: 0}}
  - name: promptalign
    trainer: PromptAlignCTPT
    options: {lam: 0}
    start: &maple {name: maple, trainer: MaPLeCTPT, options: {lam: 0}}
  - {name: promptalign-ctpt, trainer: PromptAlignCTPT, start: *maple}
