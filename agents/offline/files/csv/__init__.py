"""This reads CSV files as people save them."""
