"""The aligner scores and aligns proteins by their residue codes, or by their letters."""
