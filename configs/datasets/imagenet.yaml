DATASET:
  NAME: "ImageNet"
