# Online: one epoch after each 64 arrivals.
DATALOADER:
  TRAIN_X:
    BATCH_SIZE: 32
  NUM_WORKERS: 8

INPUT:
  INTERPOLATION: "bicubic"
  TRANSFORMS: ["random_resized_crop", "random_flip", "normalize"]

OPTIM:
  NAME: "sgd"
  LR: 0.002
  MAX_EPOCH: 1
  LR_SCHEDULER: "cosine"

MODEL:
  BACKBONE:
    NAME: "ViT-B/16"

TRAINER:
  COOP:
    CTX_INIT: "a photo of a"
  CTPT:
    PROMPT: "template"
    POOL: 8
    SWAP:
      TOP_K: 4
      ONLINE_BATCH: 64
      TOP_SHARE: 1.0
      SWAP_WEIGHT: 0.5
      TEMPERATURE: 1.0
