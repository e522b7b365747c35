"""What a run leaves behind: metrics, the predictions, tables and plots."""
