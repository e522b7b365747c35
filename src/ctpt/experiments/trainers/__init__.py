"""The bases of the trainers in `ctpt.trainers`."""
