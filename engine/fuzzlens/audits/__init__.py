"""Audits: a model's mistakes on unchanged images, and their causes."""
