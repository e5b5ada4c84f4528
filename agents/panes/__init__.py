"""What merge keeps and serve reads: panes and the ledger, on their topic and in pane stores."""
