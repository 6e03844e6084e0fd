"""python -m benchmarks FOLDER [WORKLOAD ...]"""

import argparse
import compileall
import sys
from pathlib import Path

import mlrflow
from benchmarks import shapes, sources, targets

WORKLOADS = {
    **{one.__name__: one for one in (targets.soil, targets.tall, targets.groups, targets.drivers, targets.streaming)},
    **{one.__name__: one for one in (targets.lasso, targets.selection, targets.startup)},
    **{
        one.__name__: one for one in (shapes.columns, shapes.levels, shapes.clusters, shapes.models, shapes.many_groups)
    },
    **{one.__name__: one for one in (shapes.scoring, shapes.backfill, shapes.formats, shapes.steps, shapes.fit_loop)},
    "dask": shapes.dask,
    "sources": lambda setting: sources.compare_sources(setting.folder),
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Time mlrflow beside the installed peers.")
parser.add_argument("folder", type=Path, help="where inputs are made and kept; all of them take about 20 GB")
parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)}; by default, all")
parser.add_argument("--python", default=sys.executable, help="the interpreter that has the Python peers")
parser.add_argument("--runs", type=int, default=3, help="the best of this many is kept")
arguments = parser.parse_args()
if unknown := set(arguments.workloads) - set(WORKLOADS):
    parser.error(f"unknown workload: {', '.join(unknown)}")
arguments.folder.mkdir(parents=True, exist_ok=True)
compileall.compile_dir(Path(mlrflow.__file__).parent, quiet=1)
for name in arguments.workloads or WORKLOADS:
    WORKLOADS[name](targets.Setting(arguments.folder.resolve(), arguments.python, arguments.runs))
