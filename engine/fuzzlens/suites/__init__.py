"""Suites: findings frozen in one file, and their replay on any model."""
