"""Point estimates by regression, which models and off-policy scores share."""
