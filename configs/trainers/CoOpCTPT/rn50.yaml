# The recipe of C-TPT's Table 16, which is for ImageNet.
DATASET:
  NUM_SHOTS: 16

DATALOADER:
  TRAIN_X:
    BATCH_SIZE: 128
  NUM_WORKERS: 8

INPUT:
  INTERPOLATION: "bicubic"
  TRANSFORMS: ["random_resized_crop", "random_flip", "normalize"]

OPTIM:
  NAME: "sgd"
  LR: 0.002
  MAX_EPOCH: 50
  LR_SCHEDULER: "cosine"
  WARMUP_EPOCH: 1
  WARMUP_TYPE: "constant"
  WARMUP_CONS_LR: 1e-5

MODEL:
  BACKBONE:
    NAME: "RN50"

TRAINER:
  COOP:
    N_CTX: 16
