"""How a study scales: python benchmarks/scale.py [--runs 10000] [--engine dask]

Times a study of many short runs up to its last journal, without the report; then the same study
again, as a no-op; then a GP study on one job and on two. Each is a fresh process.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def client(args: list[str]) -> None:
    """What ``bolab run`` does before its report, printing what that cost this process."""
    from bolab.study.comparison import execute, prepare

    settings, plan, folder = prepare(args)
    (folder / "journal").mkdir(parents=True, exist_ok=True)
    began = time.process_time()
    if execute(settings, plan, folder, "benchmark"):
        sys.exit("a run failed")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (1e6 if sys.platform == "darwin" else 1e3)
    print(json.dumps({"cpu": time.process_time() - began, "megabytes": megabytes}))


def measure(args: list[str], folder: Path) -> dict[str, float]:
    command = [sys.executable, __file__, "--client", *args, f"output={folder}"]
    began, first = time.perf_counter(), None
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        while first is None and process.poll() is None:
            if any(folder.glob("journal/*.jsonl")):
                first = time.perf_counter() - began
            time.sleep(0.02)
        output = process.communicate()[0]
    if process.returncode:
        sys.exit(process.returncode)
    seconds = time.perf_counter() - began
    return {"seconds": seconds, "first": first or seconds, **json.loads(output)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--gp-seeds", type=int, default=64, help="0 leaves out the GP study")
    parser.add_argument("--engine", default="local")
    parser.add_argument("--client", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.client:
        return client(options.client)
    engine = f"engine={options.engine}"
    short = ["objective=branin", "optimizer=random", "budget=10", f"seeds={options.runs}", engine]
    gp = ["objective=branin,hartmann6", "optimizer=gp_ei", "budget=50", engine]
    with tempfile.TemporaryDirectory() as scratch:
        fresh, again = (measure([*short, "jobs=2"], Path(scratch, "short")) for _ in range(2))
        each = fresh["cpu"] / options.runs
        print(f"{options.runs:,} runs of 10 trials, engine {options.engine}, 2 jobs")
        print(f"  first journal after   {fresh['first']:8.2f} s")
        print(f"  last journal after    {fresh['seconds']:8.2f} s")
        print(f"  client's peak memory  {fresh['megabytes']:8.0f} MB")
        print(f"  client's CPU a run    {each * 1e3:8.2f} ms ({1 / each:,.0f} runs a second)")
        print(f"  no-op resume          {again['seconds']:8.2f} s")
        if options.gp_seeds:
            gp.append(f"seeds={options.gp_seeds}")
            one, two = (measure([*gp, f"jobs={n}"], Path(scratch, str(n))) for n in (1, 2))
            print(f"{2 * options.gp_seeds} GP runs of 50 trials")
            print(f"  one job, two jobs     {one['seconds']:8.2f} s, {two['seconds']:.2f} s")
            print(f"  speed-up              {one['seconds'] / two['seconds']:8.2f}")
    return None


if __name__ == "__main__":
    main()
