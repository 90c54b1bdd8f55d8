"""A sample support agent with planted faults, and the demo that finds them."""
