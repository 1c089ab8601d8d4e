"""Anda et al.'s study of the 18-year borderline, and the decision that it is meant to support."""
