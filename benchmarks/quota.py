"""How much of a tokens-per-minute quota a tally uses, when the endpoint charges each request its output cap.

    python benchmarks/quota.py [--rows 50000] [--tokens-per-minute 2000000]

The stand-in refills the quota evenly, holds two seconds of it, and answers 429 when it is short. Replies take
0.5 s. Used is the prompts and replies, as a share of what the quota gave from the first request to the last.
"""

import argparse
import json
import tempfile
import threading
import time
from pathlib import Path

from harness import COMMAND, environment, header, measure, row

MODELS = [("gpt-6-luna", 0), ("gpt-6.2-sol", 150), ("unknown", 0)]
"""Each with the tokens that it thinks for."""


def trial(path: Path, name: str, thought: int, quota: int, is_told: bool) -> None:
    from endpoint import Endpoint, Response
    from scripted import LABELS, Model

    from delm_rlm.llm import count_tokens

    model, lock, rate = Model(), threading.Lock(), quota / 60
    bucket, times, used = [2 * rate], [], []

    def reply(request):
        prompt, text = count_tokens(request.text), model(request)
        with lock:
            times.append(time.monotonic())
            bucket[0] = min(2 * rate, bucket[0] + rate * (times[-1] - times[-2:][0]))
            if (short := prompt + request.cap - bucket[0]) > 0:
                return Response.rate_limit(round(short / rate, 3))
            bucket[0] = -short
            written = count_tokens(text) + thought
            assert written <= request.cap
            used.append(prompt + written)
        time.sleep(0.5)
        details = {"completion_tokens": written, "completion_tokens_details": {"reasoning_tokens": thought}}
        return Response.text(text, usage={"prompt_tokens": prompt, **details})

    with Endpoint(reply) as endpoint, tempfile.TemporaryDirectory() as store:
        options = ["--model", name, "--sub-model", name, *["--tokens-per-minute", str(quota)] * is_told]
        command = [*COMMAND, "tally", str(path), "--labels", ",".join(LABELS), "--json", *options]
        result = json.loads(measure(command, environment(endpoint.url, Path(store))).checked().output)
    assert result["status"] == "verified"
    share = sum(used) / (rate * (times[-1] - times[0] + 2))
    row(f"`{name}`", "yes" if is_told else "no", f"{share:.0%}", f"{len(times) - len(used):,}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--tokens-per-minute", type=int, default=2_000_000)
    options = parser.parse_args()
    from scripted import tickets

    header("Model", "Told the quota", "Used", "429s")
    with tempfile.TemporaryDirectory() as folder:
        tickets(options.rows).to_csv(path := Path(folder, "tickets.csv"), index=False)
        for name, thought in MODELS:
            for is_told in (True, False):
                trial(path, name, thought, options.tokens_per_minute, is_told)


if __name__ == "__main__":
    main()
