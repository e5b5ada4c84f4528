"""A worker's HTTP server: the API, the page, metrics and probes, and who may ask for them."""
