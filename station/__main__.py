"""The `station` command's entry point, which `python -m station` also runs."""

import atexit
import gc


def run_command() -> None:
    # At the default threshold, cycle collection over imported modules and long listings, with the
    # final collection at exit, takes a sixth of a short command's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from station.cli.main import main

    main()


if __name__ == "__main__":
    run_command()
