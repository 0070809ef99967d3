"""Turns the figures of runs of speed.py or race.py into tables and a chart. It needs matplotlib.

python benchmarks/report.py RUN.json... [--chart FILE.svg | --traffic]

With `--traffic` the runs are of the zoo's traffic.py.
Each ratio is taken within one run; the median over the runs is shown.
"""

import argparse
import json
from pathlib import Path
from statistics import geometric_mean, median

LARGE = ("resnet50", "mobilenet_v2", "efficientnet_b0", "unet", "minilm", "distilgpt2")
SMALL = ("tiny_mlp", "bigru_tagger")
# A heading, the figure, our engine, and the peers of which the best counts.
START_RATIOS = [
    ("First answer / TensorFlow", "first_s", "tfbridge", ("tf",)),
    ("The same, cached", "first_s", "tfbridge-cached", ("tf",)),
    ("First answer / OpenVINO", "first_s", "tfbridge", ("openvino",)),
    ("The same, cached", "first_s", "tfbridge-cached", ("openvino",)),
    ("Memory / TensorFlow, cached", "peak_mb", "tfbridge-cached", ("tf",)),
]
PEERS = ("openvino", "onnxruntime", "litert", "tf", "tf-xla")
STEADY_RATIOS = [
    (f"/ {name}", "steady_ms", "tfbridge", peers)
    for name, peers in [
        ("TensorFlow", ("tf", "tf-xla")),
        ("OpenVINO", ("openvino",)),
        ("ONNX Runtime", ("onnxruntime",)),
        ("LiteRT", ("litert",)),
        ("the fastest", PEERS),
    ]
]
TRAFFIC_RATIOS = [
    ("Total / TensorFlow", "total_s", "tfbridge", ("tf",)),
    ("Total / OpenVINO", "total_s", "tfbridge", ("openvino",)),
    ("p99 / TensorFlow", "p99_ms", "tfbridge", ("tf",)),
]


def ratio(runs, model, figure, engine, peers):
    found = []
    for rows in (run[model] for run in runs):
        if theirs := [rows[peer][figure] for peer in peers if figure in rows.get(peer, {})]:
            found.append(rows[engine][figure] / min(theirs))
    return median(found) if found else None


def table(runs, ratios, heading, figure, averaged):
    columns = [{model: ratio(runs, model, *spec) for model in runs[0]} for _, *spec in ratios]
    rows = [["Model", heading, *(name for name, *_ in ratios)], ["---"] * (2 + len(ratios))]
    for model in runs[0]:
        ours = median(run[model]["tfbridge"][figure] for run in runs)
        cells = [f"{column[model]:.2f}" if column[model] else "" for column in columns]
        rows.append([f"`{model}`", f"{ours:.3g}", *cells])
    shares = [[column.get(model) for model in averaged] for column in columns]
    means = [f"{geometric_mean(each):.2f}" if all(each) else "" for each in shares]
    rows.append([f"Geometric mean of {len(averaged)}", "", *means])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def draw(runs, path):
    import matplotlib as mpl
    from matplotlib.figure import Figure

    mpl.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tfbridge"})
    figure = Figure(figsize=(10.5, 3.4), layout="constrained")
    axes, models = figure.subplots(), [model for model in runs[0] if model not in SMALL]
    ours = [ratio(runs, model, "steady_ms", "tfbridge", ("tf", "tf-xla")) for model in models]
    leads = [ratio(runs, model, "steady_ms", "tfbridge", PEERS[:3]) for model in models]
    theirs = [share / lead for share, lead in zip(ours, leads, strict=True)]
    others = "the best of OpenVINO, ONNX Runtime and LiteRT"
    for offset, label, heights in ((-0.2, "tfbridge", ours), (0.2, others, theirs)):
        bars = axes.bar([n + offset for n in range(len(models))], heights, 0.4, label=label)
        axes.bar_label(bars, fmt="%.2f")
    axes.axhline(1, color="grey", linestyle="--", label="TensorFlow, the better of plain and XLA")
    axes.set(xticks=range(len(models)), xticklabels=models, ylabel="latency (lower is better)")
    axes.set_ylim(0, 1.3)
    axes.legend(ncols=3, frameon=False, loc="upper center")
    figure.savefig(path, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--chart", type=Path)
    parser.add_argument("--traffic", action="store_true")
    options = parser.parse_args()
    loaded = [json.loads(path.read_text()) for path in options.runs]
    if options.traffic:
        print(table(loaded, TRAFFIC_RATIOS, "Total, s", "total_s", list(loaded[0])))
    else:
        timed = [model for model in loaded[0] if model not in SMALL]
        print(table(loaded, STEADY_RATIOS, "Latency, ms", "steady_ms", timed), end="\n\n")
        print(table(loaded, START_RATIOS, "First answer, s", "first_s", LARGE))
    if options.chart:
        draw(loaded, options.chart)
