import gc


def collect_less_often() -> None:
    """At its default before Python 3.13, the collector takes a tenth of start-up and of a busy server."""
    if gc.get_threshold()[0] == 700:  # a program's own choice stands
        gc.set_threshold(2500)
