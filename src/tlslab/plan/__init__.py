"""From a study to its cells, and from the trials so far to the next step. Pure."""
