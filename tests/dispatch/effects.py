from pathlib import Path

APP = Path(__file__).with_name("app.py")


def effects(folder: Path) -> list[str]:
    return [name for name, _ in effects_and_pids(folder)]


def effects_and_pids(folder: Path) -> list[tuple[str, int]]:
    log = folder / "effects.log"
    lines = log.read_text().splitlines() if log.exists() else []
    return [(name, int(pid)) for name, pid in map(str.split, lines)]
