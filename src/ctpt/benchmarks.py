"""The benchmarks' names, by which methods look up their published settings."""

FINE_GRAINED = (
    *("ImageNet", "Caltech101", "OxfordPets", "StanfordCars", "OxfordFlowers", "Food101"),
    *("FGVCAircraft", "SUN397", "DescribableTextures", "EuroSAT", "UCF101"),
)
SHIFTS = ("ImageNetA", "ImageNetV2", "ImageNetR", "ImageNetSketch")
IMAGENETS = ("ImageNet", *SHIFTS)
