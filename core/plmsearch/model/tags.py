"""This module finds the tags that laboratories add to proteins.

Two proteins are not related for sharing a tag, however exact the match. The list belongs to the model's
format: see `format.py`.
"""

import re

import numpy as np
from numpy.typing import NDArray

TAGS = (
    "MGSSHHHHHHSSGLVPRGSH",  # the leaders of common expression vectors
    "MHHHHHHSSGVDLGTENLYFQS",
    "MHHHHHHSSGRENLYFQG",
    "MGSDKIHHHHHHENLYFQG",
    "MSYYHHHHHHDYDIPTTENLYFQG",
    "MHHHHHHGKPIPNPLLGLDSTENLYFQG",
    "MRGSHHHHHHGMASMTGGQQMGRDLYDDDDK",
    "MGHHHHHHHHHHSSGHIEGRH",
    "DYKDHDGDYKDHDIDYKDDDDK",  # 3xFLAG
    "DYKDDDDK",  # FLAG
    "YPYDVPDYA",  # HA
    "EQKLISEEDL",  # Myc
    "GKPIPNPLLGLDST",  # V5
    "MASMTGGQQMG",  # T7
    "KETAAAKFERQHMDS",  # S
    "WSHPQFEKGGGSGGGSGGSAWSHPQFEK",  # Twin-Strep
    "WSHPQFEK",  # Strep II
    "GLNDIFEAQKIEWHE",  # Avi
    "AHIVMVDAYKPTK",  # Spy
    "SRLEEELRRRLTE",  # ALFA
    "ENLYFQG",  # where the TEV, 3C and thrombin proteases cut
    "ENLYFQS",
    "LEVLFQGP",
    "SSGLVPRGS",
    "LVPRGS",
    "LEHHHHHH",
    "HHHHHH",
    "GGGGSGGGGS",
)
_LONGEST_FIRST = sorted(TAGS, key=len, reverse=True)
_ANY_TAG = re.compile(f"(?=({'|'.join(_LONGEST_FIRST)}))")  # a lookahead, as tags can overlap


def tag_mask(sequence: str) -> NDArray[np.bool_]:
    """Return whether each residue is part of a tag."""
    mask = np.zeros(len(sequence), np.bool_)
    for match in _ANY_TAG.finditer(sequence):
        mask[match.start(1) : match.end(1)] = True
    return mask
