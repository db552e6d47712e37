"""What long computations need of the machine: compiling, threads, pickling and safe writing."""
