"""This package lets a gateway call the other three services across the network."""
