DATASET:
  NAME: "FGVCAircraft"
