"""Runs the cases, and prints each figure beside its peer and its goal."""

import argparse
import contextlib
import importlib
import json
import multiprocessing
import os
import pkgutil
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from . import cases
from .harness import CASES, Figure


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("only", nargs="*", help="run the cases whose names contain any of these")
    parser.add_argument(
        "--peers",
        type=Path,
        help='peers\' rates, a line each: {"case": "snake", "agent_steps_per_cpu_s": 7000000}',
    )
    parser.add_argument("--list", action="store_true", help="name the cases and stop")
    options = parser.parse_args()
    lines = options.peers.read_text("utf-8").splitlines() if options.peers else []
    peers = {row["case"]: row["agent_steps_per_cpu_s"] for row in map(json.loads, lines)}
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[name] = "1"
    for module in pkgutil.iter_modules(cases.__path__):
        importlib.import_module(f"{cases.__name__}.{module.name}")
    chosen = [name for name in CASES if any(part in name for part in options.only or [""])]
    if options.list or not chosen:
        parser.exit(not chosen, "\n".join(CASES) + "\n")
    print("| Work | Measured | Against the peer | Goal |\n|---|---|---|---|", flush=True)
    for name in chosen:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            for figure in process.submit(_measure, name).result():
                print(table_row(figure, peers), flush=True)


def table_row(figure: Figure, peers: dict[str, float]) -> str:
    score, against, goal = figure.value, "", ""
    if figure.peer in peers:
        score /= peers[figure.peer]
        against = f"{score:.2f}× {figure.peer} ({_amount(peers[figure.peer])})"
    if figure.goal is not None and (figure.peer is None or against):
        met = score <= figure.goal if figure.lower_is_better else score >= figure.goal
        goal = f"{_amount(figure.goal)}{'×' if against else ''}, {'met' if met else 'missed'}"
    return f"| {figure.name} | {_amount(figure.value)} {figure.unit} | {against} | {goal} |"


def _amount(value: float) -> str:
    if value >= 1e6:
        return f"{value / 1e6:.3g} M"
    if value >= 1e4:
        return f"{value / 1e3:.3g} k"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _measure(name: str) -> list[Figure]:
    importlib.import_module(f"{cases.__name__}.{name.partition('.')[0]}")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return list(CASES[name]())
