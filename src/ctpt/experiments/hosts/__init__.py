"""What runs a trainer: Dassl, or a small stand-in for it."""
