"""Runs the command line as ``python -m bayesdecide``."""

from bayesdecide.cli import main

main(prog_name="bayesdecide")
