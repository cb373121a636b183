"""What exists only for speed. A reader can skip it: the results are those of the plain code."""
