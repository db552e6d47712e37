"""The built-in prior as a density, as a simulator and in PyMC. Tests hold them equal."""
