"""From view features to log-probabilities: one file a method, and what they share."""
