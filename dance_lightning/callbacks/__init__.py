"""What a run shows and leaves behind: curves for loggers, a progress bar, and the run folder."""
