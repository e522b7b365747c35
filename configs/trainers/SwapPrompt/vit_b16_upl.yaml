# UPL: one view, and the pseudo-label loss alone.
DATALOADER:
  TRAIN_X:
    BATCH_SIZE: 32
  NUM_WORKERS: 8

INPUT:
  INTERPOLATION: "bicubic"
  TRANSFORMS: ["random_resized_crop", "random_flip", "normalize"]

OPTIM:
  NAME: "sgd"
  LR: 0.001
  MAX_EPOCH: 10
  LR_SCHEDULER: "cosine"
  WARMUP_EPOCH: 1
  WARMUP_TYPE: "constant"
  WARMUP_CONS_LR: 1e-5

MODEL:
  BACKBONE:
    NAME: "ViT-B/16"

TRAINER:
  COOP:
    N_CTX: 16
  CTPT:
    PROMPT: "template"
    POOL: 8
    SWAP:
      VIEWS: 1
      SWAP_WEIGHT: 0.0
