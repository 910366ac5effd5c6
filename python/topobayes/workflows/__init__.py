"""The work of each command, from input files to an output directory."""
