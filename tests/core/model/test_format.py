import hashlib

from plmsearch.model import codes, format, tags

# A stored database or model is only right with the constants that it was made with. If the test below fails,
# undo the change. Or raise MODEL_FORMAT, write a migration, and add a line here: never edit an old one.
CONSTANTS_OF_FORMAT = {1: "dd6da041ef78fee6", 2: "13e8d2647f7d2371"}


def public_constants(module):
    return {name: value for name, value in vars(module).items() if name.isupper() and not name.startswith("_")}


def test_the_constants_that_shape_results_change_only_with_the_format_number():
    constants = public_constants(format) | public_constants(codes) | public_constants(tags)
    assert {"MIN_CODE_LENGTH", "CODE_WIDTH", "TAGS"} <= constants.keys()
    digest = hashlib.sha256(repr(sorted(constants.items())).encode()).hexdigest()[:16]
    assert digest == CONSTANTS_OF_FORMAT[format.MODEL_FORMAT]
