"""`python -m rolap` is the `rolap` command."""

from rolap.cli import main

main(prog_name="rolap")
