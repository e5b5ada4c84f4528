"""The result cache: answers and spans, the panes that each depends on, and the eviction policies."""
