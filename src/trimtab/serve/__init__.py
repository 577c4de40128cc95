"""An OpenAI-style API with per-request steering, and a playground page."""
