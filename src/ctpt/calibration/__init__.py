"""Metrics, their uncertainty, the reliability diagram and temperature scaling."""
