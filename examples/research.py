"""A question that takes several hops, answered from a folder with two tools and cited.

pip install bm25s
DELM_RLM_MODEL=gpt-6.2-sol python examples/research.py [FOLDER [QUESTION]]
"""

import sys
from pathlib import Path

import bm25s

import delm_rlm

FOLDER = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).with_name("handbook")
QUESTION = " ".join(sys.argv[2:]) or "Which office now looks after the service that charged customers twice?"

pages = {str(path.relative_to(FOLDER)): path.read_text("utf-8") for path in sorted(FOLDER.rglob("*.md"))}
index = bm25s.BM25(corpus=list(pages))
index.index(bm25s.tokenize(list(pages.values()), show_progress=False), show_progress=False)


def search(query: str) -> list[str]:
    """The names of the pages that best match some keywords."""
    words = bm25s.tokenize(query, show_progress=False)
    names, scores = index.retrieve(words, k=min(3, len(pages)), show_progress=False)
    return [str(name) for name, score in zip(names[0], scores[0], strict=True) if score > 0]


def visit(page: str) -> str:
    """The text of a page that search named."""
    return pages[page]


with delm_rlm.Workspace(tools=[search, visit]) as workspace:
    answer = workspace.ask(QUESTION)

print(f"{answer.value} ({answer.status})")
for quote in answer.quotes:
    print(f"  {quote.where}: {quote.text}")
