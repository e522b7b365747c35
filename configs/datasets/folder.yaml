DATASET:
  NAME: "Folder"
