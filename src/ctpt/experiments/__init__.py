"""Configs, runs, sweeps and reports. Only this package knows Dassl and yacs."""
