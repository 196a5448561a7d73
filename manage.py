#!/usr/bin/env python3
from logops.cli import main

if __name__ == "__main__":
    main()
