"""The entry point. The Stop hook goes round click, which alone would take most of the time that it may."""

import gc
import sys


def main() -> int:
    match sys.argv[1:]:
        case ["hook", "stop"]:
            from demur.integrations.hook import stop

            return stop()
        case ["hook", "stop", "--config", config]:
            from demur.integrations.hook import stop

            return stop(config)
    gc.set_threshold(50_000)  # importing makes many objects and no garbage
    from demur import cli

    return cli.main()


if __name__ == "__main__":
    raise SystemExit(main())
