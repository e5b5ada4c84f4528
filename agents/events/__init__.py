"""From the bytes of records to the columns that rankings count."""
