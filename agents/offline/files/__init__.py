"""Files are a bounded source of events: JSON, text, CSV and Parquet, compressed or not."""
