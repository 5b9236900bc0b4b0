"""This package scores this product, or any other tool, with the measures of the PLMSearch paper."""
