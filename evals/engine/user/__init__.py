"""The simulated user. See docs/simulated-users.md."""
