"""The zoo's tokenizers on 256 sentences, beside TensorFlow Text.

python benchmarks/text_models.py ZOO --tensorflow PYTHON

Each engine runs in a process of its own, NumPy in and NumPy out, and they take turns. Every call
has new sentences, of 5 to 30 words drawn by Zipf's law from BERT's vocabulary. Some words are
capitalized, punctuated or not in the vocabulary, and a fifth of the sentences are not ASCII.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from host_models import child, load, take_turn

FROM_ZOO = "bert_tokenizer", "fast_bert_tokenizer", "sentencepiece_tokenizer"
MODELS = *FROM_ZOO, "sentencepiece_alone"
BATCH, CALLS_A_TURN, WARM_UP_TURNS = 256, 4, 2
FOREIGN = "café", "Zürich", "“naïve”", "Москва", "東京", "—"


def sentences(words, rng):
    ranks = np.exp(rng.uniform(0, np.log(len(words)), (BATCH, 30))).astype(int) - 1
    made = []
    for row in ranks:
        drawn = [words[rank] for rank in row[: rng.integers(5, 31)]]
        drawn[rng.integers(len(drawn))] += ","
        drawn[rng.integers(len(drawn))] += rng.choice(["", "ly", "ish", "'s", "2000"])
        if rng.random() < 0.2:
            drawn[rng.integers(len(drawn))] = rng.choice(FOREIGN)
        made.append(f"{' '.join(drawn).capitalize()}.".encode())
    return np.array(made, object)


def save_sentencepiece(folder):
    """Only from text to ids. The zoo's model also goes back, and runs two other splitters."""
    import huggingface_hub
    import tensorflow as tf
    import tensorflow_text

    pieces = Path(huggingface_hub.hf_hub_download("google-t5/t5-small", "spiece.model"))
    root = tf.Module()
    root.tokenizer = tensorflow_text.SentencepieceTokenizer(pieces.read_bytes(), add_eos=True)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "text")])
    def serve(text):
        return {"ids": root.tokenizer.tokenize(text).to_tensor()}

    tf.saved_model.save(root, str(folder / MODELS[-1] / "model"), serve)


def serve_turns(engine, zoo):
    """For each model named on standard input, prints the CPU and wall seconds of a few calls."""
    if engine == "tensorflow":
        import tensorflow_text  # noqa: F401

    vocabulary = (zoo / MODELS[0] / "model/assets/vocab.txt").read_text("utf-8").split()
    words = [each for each in vocabulary if each.isalpha() and len(each) > 1]
    calls, rng = (
        {name: load(engine, zoo / name / "model") for name in MODELS},
        np.random.default_rng(0),
    )
    for line in sys.stdin:
        call, times = calls[json.loads(line)], []
        for inputs in [{"text": sentences(words, rng)} for _ in range(CALLS_A_TURN)]:
            cpu, wall = time.process_time(), time.perf_counter()
            call(inputs)
            times.append((time.process_time() - cpu, time.perf_counter() - wall))
        print(json.dumps(times), flush=True)


def report(options, folder):
    for name in FROM_ZOO:
        (folder / name).symlink_to(options.zoo.resolve() / name)
    subprocess.run([options.tensorflow, __file__, folder, "--task", "save"], check=True)
    print(f"{'Median, ms':34}{'tfbridge':>12}{'TensorFlow':>12}{'ratio':>12}")
    with (
        child(sys.executable, folder, "tfbridge", __file__) as ours,
        child(options.tensorflow, folder, "tensorflow", __file__) as theirs,
    ):
        for name in MODELS:
            turns = [
                [take_turn(engine, name) for engine in (ours, theirs)]
                for _ in range(WARM_UP_TURNS + options.turns)
            ]
            medians = 1000 * np.median(turns[WARM_UP_TURNS:], axis=(0, 2))
            for clock, (own, other) in zip(("CPU", "wall"), medians.T, strict=True):
                print(f"{f'{name}, {clock}':34}{own:12.2f}{other:12.2f}{own / other:12.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zoo", type=Path)
    parser.add_argument(
        "--tensorflow", metavar="PYTHON", default=sys.executable, help="has TensorFlow Text"
    )
    parser.add_argument("--turns", type=int, default=20, help="for each engine and model")
    parser.add_argument("--task", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.task == "save":
        save_sentencepiece(options.zoo)
    elif options.task:
        serve_turns(options.task, options.zoo)
    else:
        with tempfile.TemporaryDirectory() as folder:
            report(options, Path(folder))


if __name__ == "__main__":
    main()
