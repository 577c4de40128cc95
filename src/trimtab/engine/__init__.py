"""Run a model under many interventions, computing no token twice: record, score, gradient, sample."""
