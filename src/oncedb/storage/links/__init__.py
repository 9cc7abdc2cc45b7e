"""Links on disk: which are current, their files, and the forms that those take."""
