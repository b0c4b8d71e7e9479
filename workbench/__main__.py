"""The program's entry point. It imports nothing heavy, so that an early Ctrl-C is quiet."""

import signal


def main() -> None:
    # Until there is something to clean up, Ctrl-C simply ends the process.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    from workbench.cli import app

    app.main()


if __name__ == "__main__":
    main()
