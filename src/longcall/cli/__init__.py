"""The `longcall` command. Each command imports what it needs when it runs: the SDK takes half a second."""


def main() -> None:
    from longcall.cli.app import app

    app()
