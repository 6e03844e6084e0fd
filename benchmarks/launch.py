"""python launch.py MEMORY_CAP COMMAND...: runs the command, then prints its seconds, CPU seconds and peak megabytes.

A child's peak memory starts from its parent's, so the parent has to be this small process. Of several processes, the
peak is that of the largest.
"""

import contextlib
import ctypes
import os
import resource
import subprocess
import sys
import time

if cap := int(sys.argv[1]):
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
if sys.platform == "linux":  # adopt the processes that the command leaves to end, so that their work is counted
    ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)  # PR_SET_CHILD_SUBREAPER
start = time.perf_counter()
code = subprocess.call(sys.argv[2:])
seconds = time.perf_counter() - start
with contextlib.suppress(ChildProcessError):
    while True:
        os.wait()
used = resource.getrusage(resource.RUSAGE_CHILDREN)
peak = used.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
print(f"\n{seconds} {used.ru_utime + used.ru_stime} {peak}")
sys.exit(code)
