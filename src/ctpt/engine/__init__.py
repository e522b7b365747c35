"""The one place that knows Dassl and yacs."""
