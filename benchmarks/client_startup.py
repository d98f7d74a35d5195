"""Times the commands that should answer at once, each as a fresh process: python benchmarks/client_startup.py"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUNS = 21

with tempfile.TemporaryDirectory() as folder:
    for words in (["--help"], ["tasks"]):
        command = [Path(sys.executable).with_name("longcall"), *words]
        times = []
        for _ in range(RUNS):
            start = time.perf_counter()
            subprocess.run(command, env=os.environ | {"LONGCALL_HOME": folder}, stdout=subprocess.DEVNULL, check=True)
            times.append((time.perf_counter() - start) * 1000)
        print(
            f"longcall {words[0]}: median {statistics.median(times):.0f} ms, least {min(times):.0f} ms, of {RUNS} runs"
        )
