"""The count agent: from blocks of events to partials."""
