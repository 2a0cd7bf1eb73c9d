"""Training, evaluation, reports and sweeps."""
