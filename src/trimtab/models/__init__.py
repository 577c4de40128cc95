"""Loading models, and all that knows transformers' internals."""
