"""How well `themes` finds the intents of Banking77, beside k-means on the embedded model.

python benchmarks/themes.py banking77.csv --seed 0

The model comes from DELM_RLM_* variables, and needs a price. Banking77 is by PolyAI. The seed picks 12
intents, one of them for 1% of the 2,000 rows. No 11 intents have 1,980 rows, so some rows stand twice.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import delm_rlm
from delm_rlm.toolkits.semantic.labellers.embedded import DEFAULT_EMBEDDER, _Embedder

ROWS, INTENTS, RARE_ROWS = 2000, 12, 20


def draw(everything: pd.DataFrame, seed: int) -> tuple[pd.DataFrame, str]:
    sizes = everything.label.value_counts().sort_index()
    rare, *common = np.random.default_rng(seed).choice(sizes.index[sizes >= 120], INTENTS, replace=False)
    rows = everything[everything.label.isin(common)]
    again = rows.sample(ROWS - RARE_ROWS - len(rows), random_state=seed)
    few = everything[everything.label == rare].sample(RARE_ROWS, random_state=seed)
    return pd.concat([rows, again, few]).sample(frac=1, random_state=seed).reset_index(drop=True), rare


def report(method: str, rows: pd.DataFrame, found: pd.Series, rare: str) -> None:
    """The rare intent's theme is the one that has most of its rows."""
    is_rare = rows.label == rare
    theme = found[is_rare].mode()[0]
    hits, size = int((is_rare & (found == theme)).sum()), int((found == theme).sum())
    index = adjusted_rand_score(rows.label, found)
    print(f"{method}: {found.nunique()} themes, adjusted Rand index {index:.3f}")
    print(f"  {rare}: {hits} of its {RARE_ROWS} rows are in '{theme}', which has {size}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("banking", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rows, rare = draw(pd.read_csv(options.banking), options.seed)
    print(f"{len(rows):,} rows, {rows.text.nunique():,} distinct: {', '.join(sorted(set(rows.label)))}")
    vectors = _Embedder(DEFAULT_EMBEDDER).embed(list(rows.text))
    clusters = KMeans(INTENTS, n_init=10, random_state=0).fit_predict(vectors)
    report(f"k-means, told that there are {INTENTS}", rows, pd.Series(clusters), rare)
    with tempfile.TemporaryDirectory() as store:
        with delm_rlm.Workspace(rows[["text"]], store=store) as ws:
            themes = ws.themes("text")
        report("themes", rows, themes.labels, rare)
        print(pd.crosstab(themes.labels, rows.label).to_string(), flush=True)
        with delm_rlm.Workspace(rows[["text"]], store=store, fresh=True) as ws:
            labelling = ws.tally("text", codebook=themes.codebook)
    report("its codebook, on an empty store", rows, labelling.labels, rare)
    cost, plain = themes.usage["cost"], labelling.usage["cost"]
    print(f"cost: ${cost:.4f}, and ${plain:.4f} for that one labelling: {cost / plain:.2f} times")


if __name__ == "__main__":
    main()
