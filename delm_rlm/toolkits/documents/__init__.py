"""Long documents, as a hierarchy: units, their summaries, gists, and an outline to unfold."""
