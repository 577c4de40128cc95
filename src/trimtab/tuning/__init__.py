"""From examples to a setting that is known to work: search, confirmation, training and distillation."""
