"""This package measures how well remote homologs are found as sequence identity falls.

It repeats the study of Kabir, Moldwin and Shehu (2023).
"""
