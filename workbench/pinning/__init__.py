"""Making every runtime give the same bits: the rewriting, and a proof that is independent of it."""
