"""An exact Gaussian process with a kernel of the user's choice."""
