"""What every statistic here takes."""

# (passed, failed). Errors are in neither: they say nothing about how the agent behaves.
Counts = tuple[int, int]
