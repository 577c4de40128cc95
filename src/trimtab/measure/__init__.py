"""What a vector does: its slope, its forecast, its cost in fluency and its effect on sampled text."""
