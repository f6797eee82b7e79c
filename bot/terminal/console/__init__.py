"""Standard input and output, and running a job as the person at the terminal."""
