"""The papers' experiments, and the resumable runner they share."""
