"""The serve agent: answers about any range of panes."""
