"""The merge agent: from partials to panes, snapshots and alerts."""
