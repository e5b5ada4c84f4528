"""These are the settings, as typed and validated models, and the code that loads them."""
