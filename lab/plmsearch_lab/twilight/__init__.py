"""How well remote homologs are found as sequence identity falls (Kabir, Moldwin and Shehu, 2023)."""
