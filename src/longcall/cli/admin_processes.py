"""`longcall admin processes` and `longcall admin stop`."""

import time
from concurrent.futures import ThreadPoolExecutor

import msgspec

from longcall.cli.admin_output import note, report, table
from longcall.cli.refusals import clear_errors
from longcall.console.wording import roughly
from longcall.core.errors import LongcallError
from longcall.server import outliving


def show(as_json: bool) -> None:
    found = outliving.left_running()
    rows = [
        (str(each.pid), each.server, roughly(time.time() - each.since), each.folder, each.reason, each.log_file)
        for each in found
    ]
    if not (found or as_json):
        note("No stdio server is left running.")
    report(
        as_json, msgspec.to_builtins(found), table(("PID", "SERVER", "ALONE FOR", "FOLDER", "STAYS AS", "LOG"), rows)
    )


def stop(pids: list[int], as_json: bool) -> None:
    """Without ids, stops them all. A process that is not listed is never signalled."""
    listed = {each.pid: each for each in outliving.left_running()}
    with clear_errors():
        if unknown := set(pids) - listed.keys():
            raise LongcallError(f"Process {min(unknown)} is not in `longcall admin processes`. Nothing was stopped.")
    chosen = [listed[pid] for pid in dict.fromkeys(pids or listed)]
    with ThreadPoolExecutor(max(len(chosen), 1)) as pool:
        list(pool.map(outliving.stop, chosen))
    text = "\n".join(f"Stopped {each.pid} ({each.server})." for each in chosen) or "No stdio server is left running."
    report(as_json, {"stopped": [each.pid for each in chosen]}, text)
