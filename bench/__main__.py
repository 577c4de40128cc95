"""python -m bench [CASE...]: one JSON line for each case."""

import argparse
import json

import torch
import transformers

import trimtab
from bench import quality, speed, workloads

CASES = speed.CASES | quality.CASES


def main():
    listing = "\n".join(f"  {name:10} {case.__doc__.splitlines()[0]}" for name, case in CASES.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=listing, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("cases", nargs="*", default=list(speed.CASES))
    parser.add_argument("--model", help="by default SmolLM2-135M, or on a GPU qwen3-4b-shape")
    parser.add_argument("--data", help="a file or a name; by default, random words with no shared prefix")
    parser.add_argument("--data-dir")
    parser.add_argument("--pairs", type=int, help="64, or on a GPU 500")
    parser.add_argument("--prompt-tokens", type=int, nargs=2, default=(32, 56))
    parser.add_argument("--completion-tokens", type=int, default=1)
    parser.add_argument("--layer", type=int, help="for `compare`")
    parser.add_argument("--variants", help="for `compare`, as in sign-12,distilled-12,trained")
    parser.add_argument("--samples", type=int, help="for `compare`, in each direction")
    parser.add_argument("--read", help="for `compare`")
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    gpu = torch.cuda.is_available()
    model = workloads.load(options.model or ("qwen3-4b-shape" if gpu else "HuggingFaceTB/SmolLM2-135M"))
    count = options.pairs or (500 if gpu else 64)
    own = "layer", "variants", "samples", "read"
    chosen = {name: value for name in own if (value := getattr(options, name)) is not None}
    if options.data:
        pairs = trimtab.read_pairs(options.data, data_dir=options.data_dir).limit(count)
    else:
        pairs = workloads.random_pairs(model, count, options.prompt_tokens, options.completion_tokens)
    for name in options.cases:
        rows = CASES[name](model, pairs, **chosen)
        for row in [rows] if isinstance(rows, dict) else rows:
            rounded = {
                key: float(f"{value:.3g}") if isinstance(value, float) else value
                for key, value in row.items()
            }
            print(json.dumps({"case": name, **rounded}), flush=True)


main()
