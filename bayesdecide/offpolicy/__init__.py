"""Evidence from logged actions: scores, estimates of a policy, and where the logs are too thin."""
