"""Test-time tuning: the losses, the methods and the step."""
