"""A stand-alone host with the few names of Dassl's that our trainers and CoOp's YAML files use."""

from typing import Any

from yacs.config import CfgNode

from ctpt.experiments.options import as_node
from ctpt.training.augment import Augment
from ctpt.training.optim import Optim

DEFAULTS = CfgNode(
    {
        "OUTPUT_DIR": "./output",
        "RESUME": "",
        "SEED": -1,
        "USE_CUDA": True,
        "VERBOSE": True,
        "INPUT": {
            "SIZE": (224, 224),
            "NO_TRANSFORM": False,
            "PIXEL_MEAN": [0.485, 0.456, 0.406],
            "PIXEL_STD": [0.229, 0.224, 0.225],
            **as_node(Augment),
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
        "OPTIM": as_node(Optim),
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
