"""Which operators Android's NNAPI delegate would accept, from a reading of its source."""
