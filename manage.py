#!/usr/bin/env python
"""The same entry point as the installed `agenteval` command."""

from agenteval.cli import main

if __name__ == "__main__":
    main()
