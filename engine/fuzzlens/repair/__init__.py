"""Retraining a copy of a model on its findings, beside a control, and measuring what that bought."""
