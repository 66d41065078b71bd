"""The embedded labeller's accuracy on public data, and how often its ranges hold the true counts.

python benchmarks/local_accuracy.py --banking banking77.csv --sms sms_spam.csv [--news ag_news.csv]

Each file has the columns `text` and `label`. Banking77 is by PolyAI; the SMS Spam Collection by Almeida,
Gómez Hidalgo and Yamakami; AG News by Gulli, and Zhang et al. The descriptions are model-written.
"""

import argparse
from pathlib import Path

import pandas as pd

from delm_rlm.toolkits.semantic.labellers.embedded import EmbeddedLabeller

INTENTS = {
    "card_arrival": "my new card has not arrived yet, where is it",
    "change_pin": "how to change the PIN of my card",
    "exchange_rate": "what exchange rates are used for currencies",
    "lost_or_stolen_card": "I lost my card or it was stolen",
    "request_refund": "I want a refund for a purchase",
    "terminate_account": "close or delete my account",
    "top_up_failed": "my top-up did not work or was declined",
    "transaction_charged_twice": "I was charged twice for the same payment",
}
EXAMPLES = 100


def score(labeller: EmbeddedLabeller, rows: pd.DataFrame) -> dict[str, float]:
    said = pd.DataFrame(labeller.label(list(rows.text)), index=rows.index, columns=["label", "unsure"])
    right = said.label == rows.label
    figures = {"accuracy": right.mean(), "unsure": said.unsure.mean(), "of sure": right[~said.unsure].mean()}
    counts = said.label[~said.unsure].value_counts().to_dict()
    if calibration := labeller.calibration(counts, int(said.unsure.sum())):
        ranges = pd.DataFrame(calibration.ranges, index=["low", "high"]).T
        true = rows.label.value_counts().reindex(ranges.index)
        figures["cross-val"] = calibration.accuracy
        figures["covered"] = true.between(ranges.low, ranges.high).mean()
        figures["width"] = (ranges.high - ranges.low).mean() / len(rows)
    return figures


def from_examples(rows: pd.DataFrame, seed: int, *, balanced: bool) -> dict[str, float]:
    """Fit to 100 rows, drawn at random or evenly by label, and score the rows with other texts."""
    labels = dict.fromkeys(rows.label, "")
    if balanced:
        examples = rows.groupby("label").sample(EXAMPLES // len(labels), random_state=seed)
    else:
        examples = rows.sample(EXAMPLES, random_state=seed)
    labeller = EmbeddedLabeller(labels, examples=list(zip(examples.text, examples.label, strict=True)))
    return score(labeller, rows[~rows.text.isin(examples.text)])


def report(name: str, runs: list[dict[str, float]]) -> None:
    table = pd.DataFrame(runs)
    figures = [f"{column} {value:.1%}" for column, value in table.mean().items()]
    if len(runs) > 1:
        figures.insert(1, f"worst {table.accuracy.min():.1%}")
    print(f"{name:32}{', '.join(figures)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("banking", "sms", "news"):
        parser.add_argument(f"--{name}", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    paths = vars(parser.parse_args())
    seeds = range(paths.pop("seeds"))
    sets = {name: pd.read_csv(path, keep_default_na=False) for name, path in paths.items() if path}
    if not sets:
        parser.error("name at least one file")
    if "banking" in sets:
        sets["banking"] = sets["banking"][sets["banking"].label.isin(INTENTS)]
        report("banking, descriptions", [score(EmbeddedLabeller(INTENTS), sets["banking"])])
    for name, rows in sets.items():
        for mix in ("random", "balanced"):
            runs = [from_examples(rows, seed, balanced=mix == "balanced") for seed in seeds]
            report(f"{name}, {mix} examples", runs)


if __name__ == "__main__":
    main()
