"""Vectors as data: what they are, how they are extracted, sparsified and stored. No model runs here."""
