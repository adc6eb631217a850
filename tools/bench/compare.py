#!/usr/bin/env python3
"""Compares the JSON lines of dodiff_bench and run_peers: prints a table, and draws a chart.

    compare.py LINES CHART.svg

LINES may hold several rounds. Each time in the table is the median over them.
"""

import json
import sys
from collections import defaultdict
from html import escape
from pathlib import Path
from statistics import median

PEERS = {"torch": "PyTorch", "torch-compile": "torch.compile", "jax": "JAX"}

Times = dict[str, dict[str, float]]


def read(path: Path) -> Times:
    rounds: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for line in map(json.loads, path.read_text().splitlines()):
        if "step_ms" in line:
            rounds[line["workload"]][line["peer"]].append(line["step_ms"])
    return {name: {peer: median(times) for peer, times in peers.items()} for name, peers in rounds.items()}


def lead(times: dict[str, float]) -> float:
    return min(times[peer] for peer in PEERS if peer in times) / times["dodiff"]


def table(all_times: Times) -> str:
    lines = [f"| Workload | {' | '.join(PEERS.values())} | dodiff | Times the fastest |", "|---" + "|--:" * 5 + "|"]
    for name, times in all_times.items():
        cells = [f"{times[peer]:.3g}" if peer in times else "-" for peer in (*PEERS, "dodiff")]
        lines.append(f"| {name} | {' | '.join(cells)} | {lead(times):.1f} |")
    return "\n".join(lines)


def chart(all_times: Times) -> str:
    left, width, top, step = 140, 420, 34, 24
    unit = width / max(map(lead, all_times.values()))
    bottom = top + step * len(all_times)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {left + width + 60} {bottom + 28}" '
        f'width="{left + width + 60}" font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{left}" y="20" font-weight="bold">Speed, as times the fastest peer</text>',
    ]
    for row, (name, times) in enumerate(all_times.items()):
        y, length = top + step * row, unit * lead(times)
        parts += [
            f'<text x="{left - 8}" y="{y + 14}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{left}" y="{y}" width="{length:.0f}" height="18" fill="#2f6fad"/>',
            f'<text x="{left + length + 6:.0f}" y="{y + 14}">{lead(times):.1f}</text>',
        ]
    parts += [
        f'<path d="M{left + unit:.0f} {top - 4}V{bottom + 2}" stroke="#d9822b" stroke-width="2"/>',
        f'<text x="{left + unit:.0f}" y="{bottom + 18}" text-anchor="middle">level</text>',
        "</svg>\n",
    ]
    return "\n".join(parts)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    measured = read(Path(sys.argv[1]))
    print(table(measured))
    Path(sys.argv[2]).write_text(chart(measured))
