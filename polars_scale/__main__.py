"""The entry point of `polars-scale` and `python -m polars_scale`."""

import sys

from polars_scale.errors import missing_extra


def main() -> None:
    """Run the command, or say which extra it needs."""
    try:
        from polars_scale.cli import run
    except ModuleNotFoundError:
        sys.exit(f"polars-scale: error: {missing_extra('the command line', 'cli')}")
    sys.exit(run(sys.argv[1:]))


if __name__ == "__main__":
    main()
