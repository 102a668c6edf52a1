"""Job execution: under pytest, from the command line, or on a Slurm cluster."""
