"""The ground floor: what the methods share, and the protocol by which `lab` meets them."""
