"""The paper's 15 benchmarks."""

from functools import partial

from .imagenet import imagenet_classes, read_imagenet
from .layout import Benchmark
from .lists import aircraft_classes, read_aircraft, read_zhou, zhou_classes

_zhou = partial(Benchmark, reader=read_zhou, namer=zhou_classes)
_aircraft = partial(
    Benchmark,
    reader=read_aircraft,
    namer=aircraft_classes,
    files=("variants.txt", "images_variant_test.txt"),
)
_imagenet = partial(
    Benchmark,
    reader=read_imagenet,
    namer=imagenet_classes,
    files=("classnames.txt (optional)",),
    val_is_test=True,
)
_variant = partial(_imagenet, test_only=True)
_V2 = "imagenetv2-matched-frequency-format-val"

# Name, other names, classes, test images, CoOp's image folder, TPT's image folder.
_TABLE = [
    _zhou(
        "Caltech101",
        "caltech101 caltech",
        100,
        2465,
        "caltech-101/101_ObjectCategories",
        "Caltech101",
    ),
    _zhou("OxfordPets", "oxford_pets pets", 37, 3669, "oxford_pets/images", "OxfordPets"),
    _zhou("StanfordCars", "stanford_cars cars", 196, 8041, "stanford_cars", "StanfordCars"),
    _zhou(
        "OxfordFlowers",
        "oxford_flowers Flower102 flowers102 flowers",
        102,
        2463,
        "oxford_flowers/jpg",
        "Flower102/jpg",
    ),
    _zhou("Food101", "food101 food", 101, 30300, "food-101/images", "Food101/images"),
    _aircraft(
        "FGVCAircraft",
        "fgvc_aircraft aircraft",
        100,
        3333,
        "fgvc_aircraft/images",
        "fgvc_aircraft/images",
    ),
    _zhou("SUN397", "sun397 sun", 397, 19850, "sun397/SUN397", "SUN397"),
    _zhou("DescribableTextures", "dtd", 47, 1692, "dtd/images", "DTD/images"),
    _zhou("EuroSAT", "eurosat", 10, 8100, "eurosat/2750", "eurosat"),
    _zhou("UCF101", "ucf101 ucf", 101, 3783, "ucf101/UCF-101-midframes", "UCF101"),
    _imagenet("ImageNet", "imagenet I", 1000, 50000, "imagenet/images", "ImageNet"),
    _variant("ImageNetV2", "imagenetv2 V v2", 1000, 10000, f"imagenetv2/{_V2}", _V2),
    _variant(
        "ImageNetSketch",
        "imagenet_sketch K sketch",
        1000,
        50889,
        "imagenet-sketch/images",
        "ImageNet-Sketch",
    ),
    _variant(
        "ImageNetA", "imagenet_a A", 200, 7500, "imagenet-adversarial/imagenet-a", "imagenet-a"
    ),
    _variant(
        "ImageNetR", "imagenet_r R", 200, 30000, "imagenet-rendition/imagenet-r", "imagenet-r"
    ),
]
BENCHMARKS = {benchmark.name: benchmark for benchmark in _TABLE}
