"""The YAML files of data sets and trainers, in CoOp's layout."""
