"""Files as a source of events: JSON, text, CSV and Parquet, compressed or not."""
