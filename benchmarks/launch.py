"""python launch.py MEMORY_CAP COMMAND...: runs the command, then prints its seconds, CPU seconds and peak megabytes.

A child's peak memory starts from its parent's, so the parent has to be this small process.
"""

import resource
import subprocess
import sys
import time

if cap := int(sys.argv[1]):
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
start = time.perf_counter()
code = subprocess.call(sys.argv[2:])
used = resource.getrusage(resource.RUSAGE_CHILDREN)
peak = used.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
print(f"\n{time.perf_counter() - start} {used.ru_utime + used.ru_stime} {peak}")
sys.exit(code)
