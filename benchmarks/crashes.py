"""Kills and full disks during each command that writes. The harness is shared with the tests."""

from tests.support.crashes import main

if __name__ == "__main__":
    main()
