"""Deciding from draws: conditional risks, Bayes actions and their regret."""
