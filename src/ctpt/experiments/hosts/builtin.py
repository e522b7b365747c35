"""A stand-alone host with the few names of Dassl's that our trainers and CoOp's YAML files use."""

from typing import Any

from yacs.config import CfgNode

DEFAULTS = CfgNode(
    {
        "OUTPUT_DIR": "./output",
        "RESUME": "",
        "SEED": -1,
        "USE_CUDA": True,
        "VERBOSE": True,
        "INPUT": {
            "SIZE": (224, 224),
            "INTERPOLATION": "bilinear",
            "TRANSFORMS": (),
            "NO_TRANSFORM": False,
            "PIXEL_MEAN": [0.485, 0.456, 0.406],
            "PIXEL_STD": [0.229, 0.224, 0.225],
            "RRCROP_SCALE": (0.08, 1.0),
            "COLORJITTER_B": 0.4,
            "COLORJITTER_C": 0.4,
            "COLORJITTER_S": 0.4,
            "COLORJITTER_H": 0.1,
            "RGS_P": 0.2,
            "GB_P": 0.5,
            "GB_K": 21,
        },
        "DATASET": {
            "ROOT": "",
            "NAME": "",
            "NUM_SHOTS": -1,
            "SOURCE_DOMAINS": (),
            "TARGET_DOMAINS": (),
        },
        "DATALOADER": {
            "NUM_WORKERS": 4,
            "K_TRANSFORMS": 1,
            "RETURN_IMG0": False,
            "TRAIN_X": {"SAMPLER": "RandomSampler", "BATCH_SIZE": 32, "N_DOMAIN": 0, "N_INS": 16},
            "TEST": {"SAMPLER": "SequentialSampler", "BATCH_SIZE": 32},
        },
        "MODEL": {"INIT_WEIGHTS": "", "BACKBONE": {"NAME": ""}, "HEAD": {"NAME": ""}},
        "OPTIM": {
            "NAME": "adam",
            "LR": 3e-4,
            "WEIGHT_DECAY": 5e-4,
            "MOMENTUM": 0.9,
            "SGD_DAMPNING": 0,
            "SGD_NESTEROV": False,
            "RMSPROP_ALPHA": 0.99,
            "ADAM_BETA1": 0.9,
            "ADAM_BETA2": 0.999,
            "MAX_EPOCH": 10,
            "LR_SCHEDULER": "single_step",
            "STEPSIZE": (-1,),
            "GAMMA": 0.1,
            "WARMUP_EPOCH": -1,
            "WARMUP_TYPE": "linear",
            "WARMUP_CONS_LR": 1e-5,
            "WARMUP_MIN_LR": 1e-5,
            "WARMUP_RECOUNT": True,
        },
        "TRAIN": {"CHECKPOINT_FREQ": 0, "PRINT_FREQ": 10},
        "TEST": {
            "EVALUATOR": "Classification",
            "SPLIT": "test",
            "FINAL_MODEL": "last_step",
            "NO_TEST": False,
            "PER_CLASS_RESULT": False,
            "COMPUTE_CMAT": False,
        },
        "TRAINER": {"NAME": ""},
    }
)


class TrainerX:
    """Dassl's order of construction. Subclasses supply the three hooks."""

    def __init__(self: Any, cfg: CfgNode) -> None:
        self.check_cfg(cfg)
        self.cfg = cfg
        self.output_dir = cfg.OUTPUT_DIR
        self.build_data_loader()
        self.build_model()
