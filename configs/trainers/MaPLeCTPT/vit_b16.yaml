# PromptAlign's source training, which is for ImageNet.
DATASET:
  NUM_SHOTS: 16

DATALOADER:
  TRAIN_X:
    BATCH_SIZE: 4
  NUM_WORKERS: 8

INPUT:
  INTERPOLATION: "bicubic"
  TRANSFORMS: ["random_resized_crop", "random_flip", "normalize"]

OPTIM:
  NAME: "sgd"
  LR: 0.0026
  MAX_EPOCH: 2
  LR_SCHEDULER: "cosine"
  WARMUP_EPOCH: 1
  WARMUP_TYPE: "constant"
  WARMUP_CONS_LR: 1e-5

MODEL:
  BACKBONE:
    NAME: "ViT-B/16"

TRAINER:
  MAPLE:
    N_CTX: 2
    CTX_INIT: "a photo of a"
    PROMPT_DEPTH: 3
