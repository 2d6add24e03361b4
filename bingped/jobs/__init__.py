"""Finding a job's inputs, and running a proposer, detector or tracker over their frames."""
