import signal


class Terminated(KeyboardInterrupt):
    """SIGTERM. It unwinds like Ctrl-C, so that the same clean-up runs."""


def unwind_on_sigterm() -> None:
    def terminate(*_: object) -> None:
        raise Terminated

    signal.signal(signal.SIGTERM, terminate)
