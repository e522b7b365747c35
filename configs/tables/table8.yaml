# Table 8: the same methods as Table 1, from CoOp's and CoCoOp's prompts.
datasets: [fine_grained]
backbones: [RN50, ViT-B/16]
seeds: [1, 2, 3]
methods:
  - name: clip-coop
    trainer: ZeroShot
    options: {lam: 0}
    start: &coop
      name: coop
      trainer: CoOpCTPT
      options: {lam: 0, TRAINER.COOP.N_CTX: 4, DATALOADER.TRAIN_X.BATCH_SIZE: 32} # as released
  - name: tpt-coop
    trainer: TPT
    options: {lam: 0}
    start: *coop
  - name: ctpt-coop
    trainer: CTPT
    start: *coop
  - name: clip-cocoop
    trainer: ZeroShot
    options: {lam: 0}
    start: &cocoop
      name: cocoop
      trainer: CoCoOpCTPT
      options: {lam: 0, DATASET.SUBSAMPLE_CLASSES: base}
  - name: tpt-cocoop
    trainer: TPT
    options: {lam: 0}
    start: *cocoop
  - name: ctpt-cocoop
    trainer: CTPT
    start: *cocoop
