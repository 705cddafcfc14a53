"""Repairs: retraining a copy of a model against what broke it, beside controls."""
