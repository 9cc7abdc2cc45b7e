"""Logical plans: immutable nodes, their expressions, and ways to walk and print them."""
