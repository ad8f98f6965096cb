"""What a cell runs with: hosts, cores, programs, modules and keys."""
